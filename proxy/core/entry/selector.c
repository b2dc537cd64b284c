#include "proxy/core/entry/selector.h"

#include <endian.h>

#include "base/key.h"
#include "normalize/view/blocks.h"
#include "query/grep.h"
#include "query/query.h"
#include "json/json.h"

/* Goes up when a selector gives other bytes than it did, since cursors hold offsets into them. */
#define RESULT_REVISION 2

struct selected {
    struct answer answer; /* the source with other data; or, with code 400, the query's failure */
    struct buf payload;   /* of that answer */
    struct buf hint, notice; /* meta.hint and meta.selected, as JSON; or empty */
    size_t matched_lines;    /* by grep */
};

/* The id of the result. Every process gives the same for the same answer and selector. */
static uint64_t selector_id(const struct selector *selector, uint64_t answer_id)
{
    const uint64_t facts[] = {htole64(answer_id), htole64(selector->kind),
                              htole64(selector->context), htole64(RESULT_REVISION)};
    struct key key = KEY_OF((struct span){(const char *)facts, sizeof facts}, selector->text);
    uint64_t id;
    memcpy(&id, &key, sizeof id);
    return le64toh(id) + (id == 0);
}

/* Long text may also be beside the data. It gets the paths that it has in an envelope over MCP. */
static void search(struct query_result *result, const struct selector *selector,
                   const struct answer *source)
{
    struct buf beside = {0}, resources = {0};
    blocks_add_text_resources(&resources, source->blocks);
    buf_add_string(&beside, "{\"meta\":{");
    js_add_member(&beside, "text", source->text);
    js_add_member(&beside, "content", buf_span(&resources));
    buf_add_string(&beside, "}}");
    grep_run(selector->text, selector->context, source->payload, buf_span(&beside), result);
    buf_free(&beside);
    buf_free(&resources);
}

static void run(struct query_result *result, const struct selector *selector, struct span data)
{
    struct query *query = query_new(selector->text, &result->error);
    if (query != NULL && query_run(query, data, result) &&
        js_parse(buf_span(&result->json), JS_STRICT, NULL).depth > DATA_DEPTH_MAX)
        query_error_set(&result->error, QUERY_LIMIT, 1, "the result is nested deeper than %d",
                        DATA_DEPTH_MAX);
    query_free(query);
}

/* Writes the error, if there is one, and the hint as one JSON string. */
static void add_explanation(struct buf *out, const char *lead, const struct query_result *result)
{
    struct buf text = {0};
    buf_add_string(&text, lead);
    if (result->error.kind != QUERY_OK) {
        query_error_describe(&text, &result->error);
        buf_add_string(&text, result->hint.n > 0 ? ". " : "");
    }
    buf_add(&text, buf_span(&result->hint));
    js_quote(out, buf_span(&text));
    buf_free(&text);
}

static void add_cursor(struct buf *out, struct span cursor)
{
    if (cursor.n > 0)
        buf_printf(out, ",\"cursor\":\"%.*s\"", SPAN_ARG(cursor));
}

static void set_failure(struct selected *out, const struct query_result *result, struct span cursor)
{
    struct buf *error = &out->payload;
    buf_add_string(error, "{\"code\":400,\"message\":");
    add_explanation(error, "", result);
    if (result->error.kind != QUERY_OK) {
        buf_printf(error, ",\"details\":{\"kind\":\"%s\",\"position\":%zu",
                   query_error_name(result->error.kind), result->error.position);
        add_cursor(error, cursor);
        buf_add_char(error, '}');
    }
    buf_add_char(error, '}');
    out->answer = (struct answer){.code = 400, .payload = buf_span(error)};
}

static void set_notice(struct selected *out, struct span query, struct span cursor)
{
    struct buf *notice = &out->notice;
    buf_add_string(notice, "{\"query\":");
    js_quote(notice, query);
    add_cursor(notice, cursor);
    if (cursor.n == 0)
        js_add_member(notice, "note", SPAN("\"the whole answer could not be stored\""));
    buf_add_char(notice, '}');
}

static bool found_nothing(const struct query_result *result)
{
    return result->hint.n > 0 && js_type(buf_span(&result->json)) == JS_NULL;
}

/* `cursor` leads to the whole source, and is given to a caller who may have no other: with an
 * endpoint's query, and with a failure. It is absent if there is none to give. */
static void selector_apply(struct selected *out, const struct selector *selector,
                           const struct answer *source, struct span cursor)
{
    struct query_result result = {0};
    *out = (struct selected){.answer = *source};
    out->answer.code = 0; /* what is found in an error is plain data */
    if (selector->kind == SELECT_GREP)
        search(&result, selector, source);
    else
        run(&result, selector, source->payload);

    bool has_failed = result.error.kind != QUERY_OK;
    if (selector->kind == SELECT_ENDPOINT && has_failed) {
        add_explanation(&out->hint,
                        "This is the whole answer, since the endpoint's query failed: ", &result);
    } else if (has_failed || (selector->kind == SELECT_WATCHED && found_nothing(&result))) {
        set_failure(out, &result, cursor);
    } else {
        out->payload = result.json;
        result.json = (struct buf){0};
        out->answer.payload = buf_span(&out->payload);
        out->matched_lines = result.matched_lines;
        if (selector->kind == SELECT_GREP || source->format == FORMAT_LINES)
            out->answer.format = selector->kind == SELECT_GREP ? FORMAT_LINES : FORMAT_TEXT;
        if (result.hint.n > 0)
            add_explanation(&out->hint, "", &result);
        if (selector->kind == SELECT_ENDPOINT)
            set_notice(out, selector->text, cursor);
    }
    query_result_free(&result);
}

/* Rendering */

/* The position in a cursor that leads to a whole answer. No cut has one as short. */
#define WHOLE_ANSWER SPAN("\0")

bool selector_is_whole(struct span position)
{
    return span_equal(position, WHOLE_ANSWER);
}

/* What a cursor reads is always an envelope, and the result's own members came with the first. */
static struct cached_response without_members(const struct cached_response *source)
{
    struct cached_response bare = *source;
    bare.meta = bare.members = SPAN_NONE;
    bare.passthrough = false;
    return bare;
}

static void render_sought(struct cached_response *out, const struct cached_response *source,
                          struct view_request how, const struct seek *seek)
{
    struct buf position = {0}, why = {0};
    struct span from = selector_is_whole(how.position) ? SPAN_NONE : how.position;
    if (seek_position(&position, &source->answer, from, seek, &why)) {
        how.position = buf_span(&position);
        cached_response_render(out, source, &how);
    } else {
        cached_response_failure(out, 400, buf_span(&why), how);
    }
    buf_free(&position);
    buf_free(&why);
}

static void write_whole_cursor(struct buf *out, uint64_t answer_id, const struct view_request *how)
{
    struct cursor cursor = {.answer_id = answer_id,
                            .max_tokens = how->view.max_tokens,
                            .model = how->view.model,
                            .format = how->view.format,
                            .is_suspect = how->view.notes.suspect != NULL,
                            .position = WHOLE_ANSWER};
    if (how->cursor_key != NULL)
        cursor_write(out, how->cursor_key, &cursor);
}

static void render_result(struct cached_response *out, const struct cached_response *source,
                          struct view_request how, const struct selector *selector)
{
    struct cached_response result = without_members(source);
    struct buf cursor = {0};
    if (how.position.n == 0) {
        result.meta = source->meta;
        result.members = source->passthrough ? SPAN_NONE : source->members;
        write_whole_cursor(&cursor, source->id, &how);
    }
    struct selected selected;
    selector_apply(&selected, selector, &source->answer, buf_span(&cursor));
    result.id = selector_id(selector, source->id);
    result.answer = selected.answer;
    if (how.position.n > 0) /* the caller has had the rest of the answer, and has a cursor */
        result.answer = (struct answer){.code = selected.answer.code,
                                        .format = selected.answer.format,
                                        .payload = selected.answer.payload};
    how.position = SPAN_NONE;
    how.includes_answer = true;
    how.selected = buf_span(&selected.notice);
    how.hint = buf_span(&selected.hint);
    how.matched_lines = selected.matched_lines;
    if (result.answer.code != 0) {
        how.view.max_tokens = 0; /* a failure of our own is never cut */
        how.structured = SPAN_NONE;
    }
    cached_response_render(out, &result, &how);
    buf_free(&selected.payload);
    buf_free(&selected.hint);
    buf_free(&selected.notice);
    buf_free(&cursor);
}

void selector_render(struct cached_response *out, const struct cached_response *source,
                     const struct view_request *how)
{
    const struct selector *selector = &how->selector;
    struct view_request request = *how;
    request.view.raw &= how->position.n == 0;
    if (selector_makes_result(selector)) {
        render_result(out, source, request, selector);
    } else if (selector->kind == SELECT_SEEK) {
        render_sought(out, source, request, &selector->seek);
    } else if (selector_is_whole(how->position)) {
        struct cached_response whole = without_members(source);
        request.position = SPAN_NONE;
        cached_response_render(out, &whole, &request);
    } else {
        cached_response_render(out, source, how);
    }
}
