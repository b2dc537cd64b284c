#include "proxy/core/built_in_tools.h"

#include "proxy/core/read_more.h"

/* A model pays for these texts in every conversation, so together they stay under 300 tokens. */
#define READ_MORE_DESCRIPTION                                                                      \
    "Read on in a result that was cut. Pass a cursor from meta.omitted: data is the next part of " \
    "that array, object or string. offset starts at that index instead, e.g. 500. To find, count " \
    "or sum, use proxy_query."
#define QUERY_DESCRIPTION                                                                          \
    "Ask the whole data of a cut or selected result, by any of its cursors, without paging. "      \
    "Give query, in JMESPath, e.g. sum(rows[*].value) or rows[?value>`100`&&kind=='a'].id|[:5]. "  \
    "Or give grep, a regex, for numbered lines of text with context lines around each. "           \
    "After error 410, call the original tool again."

#define STRING(name) "\"" name "\":{\"type\":\"string\"}"
#define INTEGER(name) "\"" name "\":{\"type\":\"integer\"}"
#define DEFINITION(name, description, properties)                                                  \
    "{\"name\":\"" name "\",\"description\":\"" description "\","                                  \
    "\"inputSchema\":{\"type\":\"object\",\"properties\":{" properties "},"                        \
    "\"required\":[\"cursor\"]},"                                                                  \
    "\"annotations\":{\"readOnlyHint\":true,\"idempotentHint\":true,\"openWorldHint\":false}}"

#define READ_MORE "proxy_read_more"
#define QUERY "proxy_query"

void built_in_tools_register(struct registry *registry)
{
    /* clang-format off */
    registry_add_built_in(registry, QUERY, DEFINITION(QUERY, QUERY_DESCRIPTION,
        STRING("cursor") "," STRING("query") "," STRING("grep") "," INTEGER("context") ","
        INTEGER("max_tokens")));
    registry_add_built_in(registry, READ_MORE, DEFINITION(READ_MORE, READ_MORE_DESCRIPTION,
        STRING("cursor") "," INTEGER("offset") "," INTEGER("max_tokens")));
    /* clang-format on */
}

static bool check_names(const struct call *call, struct span schema, struct buf *why)
{
    enum { SHOWN_MAX = 100 };
    struct span properties = js_get(schema, "properties");
    struct buf scratch = {0};
    for (struct js_walk given = js_members(call->arguments); why->n == 0 && js_next(&given);) {
        struct span name = js_text(given.name, &scratch);
        struct js_walk known = js_members(properties);
        while (js_next(&known) && !span_equal(js_text(known.name, NULL), name))
            continue;
        if (known.value.n > 0)
            continue;
        name.n = name.n < SHOWN_MAX ? name.n : SHOWN_MAX;
        buf_printf(why, "%.*s has no argument \"%.*s\"; it takes", SPAN_ARG(call->name),
                   SPAN_ARG(name));
        const char *separator = " ";
        for (known = js_members(properties); js_next(&known); separator = ", ")
            buf_printf(why, "%s%.*s", separator, SPAN_ARG(known.name));
    }
    buf_free(&scratch);
    return why->n == 0;
}

/* True if the argument is given and good. Models write null for one that they leave out. */
static bool read_count(const struct call *call, const char *name, uint64_t *count, struct buf *why)
{
    struct span value = js_get(call->arguments, name);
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
static struct span read_text(const struct call *call, const char *name, struct buf *scratch,
                             struct buf *why)
{
    struct span value = js_get(call->arguments, name);
    if (js_type(value) > JS_NULL && js_type(value) != JS_STRING && why->n == 0)
        buf_printf(why, "the argument \"%s\" must be a string", name);
    return js_text(value, scratch);
}

static void read_selector(const struct call *call, struct selector *selector, struct buf *scratch,
                          struct buf *why)
{
    struct span query = read_text(call, "query", scratch, why);
    struct span pattern = read_text(call, "grep", scratch, why);
    uint64_t context = 0;
    read_count(call, "context", &context, why);
    if (why->n == 0 && (query.n > 0) + (pattern.n > 0) + (selector->kind != SELECT_NOTHING) != 1)
        buf_add_string(why, QUERY " takes either \"query\" (JMESPath) or \"grep\" (a pattern)");
    if (query.n > 0)
        *selector = (struct selector){SELECT_QUERY, query};
    else if (pattern.n > 0)
        *selector = (struct selector){SELECT_GREP, pattern, context};
}

void built_in_tools_serve(struct cache *cache, const struct registry *registry, struct call *call)
{
    struct buf why = {0}, scratch = {0};
    struct selector selector = {0};
    if (call->options.query.n > 0)
        selector = (struct selector){SELECT_QUERY, call->options.query};
    if (check_names(call, registry_find(registry, call->name)->input_schema, &why)) {
        call->options.has_max_tokens |=
            read_count(call, "max_tokens", &call->options.max_tokens, &why);
        bool has_offset = read_count(call, "offset", &selector.offset, &why);
        if (span_is(call->name, QUERY))
            read_selector(call, &selector, &scratch, &why);
        else if (has_offset && selector.kind != SELECT_NOTHING)
            buf_add_string(&why, "\"offset\" cannot go with a query, which reads the whole answer");
        else if (has_offset)
            selector.kind = SELECT_OFFSET;
    }
    if (why.n == 0)
        read_more_serve(cache, registry, call, &selector, built_in_tools_serve);
    else
        deliver_failure(call, 400, buf_span(&why));
    buf_free(&why);
    buf_free(&scratch);
}
