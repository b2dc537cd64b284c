/* The tools that the proxy adds, proxy_read_more and proxy_query: their definitions, and reading
 * their arguments. Both take a cursor, and neither calls the upstream. */
#include "proxy/core/call.h"
#include "proxy/core/feature_list.h"

/* A model pays for these texts in every conversation, so together they stay under 300 tokens. */
#define READ_MORE_DESCRIPTION                                                                      \
    "Read on in a result that was cut: a cursor from meta.omitted gives the next part. offset "    \
    "starts at that index instead. In text, line starts at that line, for at most lines. To "      \
    "find, count or sum, use proxy_query."
#define QUERY_DESCRIPTION                                                                          \
    "Ask a whole cut or selected result, by any of its cursors. Give query, in JMESPath, e.g. "    \
    "sum(rows[*].value), rows[?n>`9`&&kind=='a'].id|[:5], from_json(_text).a. Or give grep, a "    \
    "regex, for numbered lines with context lines around each. After error 410, call the "         \
    "original tool again."

#define STRING(name) "\"" name "\":{\"type\":\"string\"}"
#define INTEGER(name) "\"" name "\":{\"type\":\"integer\"}"
#define DEFINITION(name, description, properties)                                                  \
    "{\"name\":\"" name "\",\"description\":\"" description "\","                                  \
    "\"inputSchema\":{\"type\":\"object\",\"properties\":{" properties "},"                        \
    "\"required\":[\"cursor\"]},"                                                                  \
    "\"annotations\":{\"readOnlyHint\":true,\"idempotentHint\":true,\"openWorldHint\":false}}"

#define READ_MORE "proxy_read_more"
#define QUERY "proxy_query"

static void define_tools(struct registry *registry)
{
    /* clang-format off */
    registry_add_built_in(registry, QUERY, DEFINITION(QUERY, QUERY_DESCRIPTION,
        STRING("cursor") "," STRING("query") "," STRING("grep") "," INTEGER("context") ","
        INTEGER("max_tokens")));
    registry_add_built_in(registry, READ_MORE, DEFINITION(READ_MORE, READ_MORE_DESCRIPTION,
        STRING("cursor") "," INTEGER("offset") "," INTEGER("line") "," INTEGER("lines") ","
        INTEGER("max_tokens")));
    /* clang-format on */
}

static bool check_names(const struct request *request, struct span schema, struct buf *why)
{
    enum { SHOWN_MAX = 100 };
    struct span properties = js_get(schema, "properties");
    struct buf scratch = {0};
    for (struct js_walk given = js_members(request->arguments); why->n == 0 && js_next(&given);) {
        struct span name = js_text(given.name, &scratch);
        struct js_walk known = js_members(properties);
        while (js_next(&known) && !span_equal(js_text(known.name, NULL), name))
            continue;
        if (known.value.n > 0)
            continue;
        name.n = name.n < SHOWN_MAX ? name.n : SHOWN_MAX;
        buf_printf(why, "%.*s has no argument \"%.*s\"; it takes", SPAN_ARG(request->name),
                   SPAN_ARG(name));
        const char *separator = " ";
        for (known = js_members(properties); js_next(&known); separator = ", ")
            buf_printf(why, "%s%.*s", separator, SPAN_ARG(known.name));
    }
    buf_free(&scratch);
    return why->n == 0;
}

/* True if the argument is given and good. Models write null for one that they leave out. */
static bool read_count(const struct request *request, const char *name, uint64_t *count,
                       struct buf *why)
{
    struct span value = js_get(request->arguments, name);
    int64_t number;
    if (js_type(value) <= JS_NULL || why->n > 0)
        return false;
    if (!js_to_int(value, &number) || number < 0) {
        buf_printf(why, "the argument \"%s\" must be a whole number, 0 or more", name);
        return false;
    }
    *count = (uint64_t)number;
    return true;
}

/* An empty string counts as left out. */
static struct span read_text(const struct request *request, const char *name, struct buf *scratch,
                             struct buf *why)
{
    struct span value = js_get(request->arguments, name);
    if (js_type(value) > JS_NULL && js_type(value) != JS_STRING && why->n == 0)
        buf_printf(why, "the argument \"%s\" must be a string", name);
    return js_text(value, scratch);
}

static void read_selector(const struct request *request, struct selector *selector,
                          struct buf *scratch, struct buf *why)
{
    struct span query = read_text(request, "query", scratch, why);
    struct span pattern = read_text(request, "grep", scratch, why);
    uint64_t context = 0;
    read_count(request, "context", &context, why);
    if (why->n == 0 && (query.n > 0) + (pattern.n > 0) + (selector->kind != SELECT_NOTHING) != 1)
        buf_add_string(why, QUERY " takes either \"query\" (JMESPath) or \"grep\" (a pattern)");
    if (query.n > 0)
        *selector = (struct selector){SELECT_QUERY, query};
    else if (pattern.n > 0)
        *selector = (struct selector){SELECT_GREP, pattern, context};
}

static void read_seek(const struct request *request, struct selector *selector, struct buf *why)
{
    struct seek *seek = &selector->seek;
    seek->has_offset = read_count(request, "offset", &seek->offset, why);
    bool has_line = read_count(request, "line", &seek->line, why);
    bool has_lines = read_count(request, "lines", &seek->lines, why);
    if (why->n > 0 || !(seek->has_offset || has_line || has_lines))
        return;
    if (selector->kind != SELECT_NOTHING)
        buf_add_string(why, "\"offset\", \"line\" and \"lines\" cannot go with a query, which "
                            "reads the whole answer");
    else if ((has_line && seek->line == 0) || (has_lines && seek->lines == 0))
        buf_add_string(why, "\"line\" and \"lines\" count from 1");
    else if (has_line && seek->has_offset)
        buf_add_string(why, READ_MORE " takes either \"offset\" or \"line\"");
    selector->kind = SELECT_SEEK;
}

static bool read_arguments(struct call *call, struct buf *scratch, struct buf *why)
{
    struct request *request = &call->request;
    struct call_options *options = &request->options;
    struct selector *selector = &call->delivery.selector;
    if (options->query.n > 0)
        *selector = (struct selector){SELECT_QUERY, options->query};
    if (!check_names(request, call->endpoint->input_schema, why))
        return false;
    options->has_max_tokens |= read_count(request, "max_tokens", &options->max_tokens, why);
    if (span_is(request->name, QUERY))
        read_selector(request, selector, scratch, why);
    else
        read_seek(request, selector, why);
    return why->n == 0;
}

static bool read_cursor(const struct call *call, struct cursor *cursor, struct buf *bytes,
                        struct buf *why)
{
    const struct request *request = &call->request;
    struct buf text = {0};
    struct key key = signing_key(call->pipeline->store, request->policy->settings->config, "cursor",
                                 request->caller.headers);
    if (!cursor_read(cursor, &key, js_text(js_get(request->arguments, "cursor"), &text), bytes))
        buf_add_string(why, "the argument \"cursor\" must be a cursor from meta.omitted, exactly "
                            "as it was given to this caller");
    buf_free(&text);
    return why->n == 0;
}

/* The view is that of the cut, unless this call has options of its own. */
static struct view_options view_of(const struct request *request, const struct cursor *cursor)
{
    struct view_options view = request_view(request);
    if (!request->options.has_model)
        view.model = cursor->model;
    if (!request->options.has_max_tokens)
        view.max_tokens = cursor->max_tokens;
    if (!request->options.has_format)
        view.format = cursor->format;
    if (cursor->is_suspect)
        view.notes.suspect = "this comes from an answer that may be empty or incomplete";
    return view;
}

static void on_built_in(struct feature *feature, struct call *call)
{
    (void)feature;
    struct delivery *delivery = &call->delivery;
    struct buf why = {0}, text = {0}, bytes = {0};
    struct cursor cursor;
    if (read_arguments(call, &text, &why) && read_cursor(call, &cursor, &bytes, &why)) {
        call->cursor_id = cursor.answer_id;
        delivery->view = view_of(&call->request, &cursor);
        buf_add(&call->scratch, cursor.position);
        buf_add(&call->scratch, delivery->selector.text);
        delivery->position = (struct span){call->scratch.p, cursor.position.n};
        delivery->selector.text = span_after(buf_span(&call->scratch), cursor.position.n);
    } else {
        served_fail(&call->served, &call->request, 400, buf_span(&why));
    }
    buf_free(&why);
    buf_free(&text);
    buf_free(&bytes);
}

void read_more_add(struct pipeline *pipeline)
{
    struct feature *feature = xmalloc(sizeof *feature);
    *feature = (struct feature){.built_in = on_built_in};
    pipeline_add(pipeline, feature);
    define_tools(pipeline->registry);
}
