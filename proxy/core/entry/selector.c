#include "proxy/core/entry/selector.h"

#include <endian.h>

#include "base/key.h"
#include "normalize/view/blocks.h"
#include "query/grep.h"
#include "query/query.h"
#include "json/json.h"

/* Goes up when a selector gives other bytes than it did, since cursors hold offsets into them. */
#define RESULT_REVISION 2

uint64_t selector_id(const struct selector *selector, uint64_t answer_id)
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
    struct buf *error = &out->payload_storage;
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
    struct buf *notice = &out->notice_storage;
    buf_add_string(notice, "{\"query\":");
    js_quote(notice, query);
    add_cursor(notice, cursor);
    if (cursor.n == 0)
        js_add_member(notice, "note", SPAN("\"the whole answer could not be stored\""));
    buf_add_char(notice, '}');
    out->notice = buf_span(notice);
}

static bool found_nothing(const struct query_result *result)
{
    return result->hint.n > 0 && js_type(buf_span(&result->json)) == JS_NULL;
}

void selector_apply(struct selected *out, const struct selector *selector,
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
        add_explanation(&out->hint_storage,
                        "This is the whole answer, since the endpoint's query failed: ", &result);
    } else if (has_failed || (selector->kind == SELECT_WATCHED && found_nothing(&result))) {
        set_failure(out, &result, cursor);
    } else {
        out->payload_storage = result.json;
        result.json = (struct buf){0};
        out->answer.payload = buf_span(&out->payload_storage);
        out->matched_lines = result.matched_lines;
        if (selector->kind == SELECT_GREP || source->format == FORMAT_LINES)
            out->answer.format = selector->kind == SELECT_GREP ? FORMAT_LINES : FORMAT_TEXT;
        if (result.hint.n > 0)
            add_explanation(&out->hint_storage, "", &result);
        if (selector->kind == SELECT_ENDPOINT)
            set_notice(out, selector->text, cursor);
    }
    out->hint = buf_span(&out->hint_storage);
    query_result_free(&result);
}

void selected_free(struct selected *selected)
{
    buf_free(&selected->payload_storage);
    buf_free(&selected->hint_storage);
    buf_free(&selected->notice_storage);
}
