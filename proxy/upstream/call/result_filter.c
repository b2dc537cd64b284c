#include "proxy/upstream/call/result_filter.h"

#include "proxy/rpc/mcp_headers.h"

/* 2026-07-28 has a client over HTTP leave out each tool whose headers it could not send. */
static bool drop_invalid_tools(struct upstream_context *upstream, struct span result,
                               struct buf *out)
{
    if (!span_contains(result, "x-mcp-header"))
        return false;
    buf_add_string(out, "{\"tools\":[");
    for (struct js_walk w = js_elements(js_get(result, "tools")); js_next(&w);) {
        const char *flaw = mcp_header_schema_flaw(js_get(w.value, "inputSchema"));
        if (flaw == NULL) {
            js_comma(out);
            buf_add(out, w.value);
        } else {
            char *line = xformat("%.*s has an x-mcp-header that %s",
                                 SPAN_ARG(js_get(w.value, "name")), flaw);
            throttle_log(&upstream->invalid_tools, span_of(line), strlen(line));
            free(line);
        }
    }
    buf_add_char(out, ']');
    js_add_members(out, result, (const char *[]){"tools", NULL});
    buf_add_char(out, '}');
    return true;
}

static bool drop_items(const struct upstream_call *call, struct span result, struct buf *out)
{
    const struct backend *backend = call->backend;
    if (span_is(call->method, "tools/list") && backend->conn.dialect == DIALECT_HTTP_MODERN)
        return drop_invalid_tools(backend->set->upstream, result, out);
    if (!span_is(call->method, "tasks/list") || backend_has_one_client(backend))
        return false;
    task_owners_filter(&backend->tasks, call->caller.session, result, out);
    return true;
}

bool result_filter(struct upstream_call *call, const struct completion *completion)
{
    if (completion->reply.kind != REPLY_RESULT)
        return false;
    struct upstream_request request = {&call->caller, call->method, call->params};
    struct span result = completion->reply.text;
    if (js_type(js_get(call->params, "task")) == JS_OBJECT)
        task_owners_add(&call->backend->tasks, &request, completion->id, result);

    struct buf paged = {0}, kept = {0};
    if (paging_correct(&call->set->paging, &request, result, &paged))
        result = buf_span(&paged);
    if (drop_items(call, result, &kept))
        result = buf_span(&kept);
    bool is_changed = result.p != completion->reply.text.p;
    if (is_changed)
        call_reply_json(call, false, result);
    buf_free(&paged);
    buf_free(&kept);
    return is_changed;
}
