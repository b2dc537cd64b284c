#include "proxy/upstream/input_suspend.h"

#include <inttypes.h>
#include <sodium.h>

#include "proxy/rpc/mcp_headers.h"
#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/server_request.h"
#include "proxy/upstream/state.h"

enum { PARKED_MAX = 1024, PARKED_MS = 5 * 60 * 1000 };

static bool takes_input(struct span method)
{
    return span_is(method, "tools/call") || span_is(method, "prompts/get") ||
           span_is(method, "resources/read");
}

static bool is_input_request(struct span method)
{
    return js_is(method, "sampling/createMessage") || js_is(method, "elicitation/create") ||
           js_is(method, "roots/list");
}

void park_ask(struct ask *ask, const struct rpc_message *request)
{
    struct upstream_call *call = ask->call;
    if (!is_input_request(request->method) || !takes_input(call->method)) {
        ask_refuse(ask, RPC_UNKNOWN_METHOD, "the client's protocol revision has no such request");
    } else if (!abilities_cover(call->caller.capabilities, request->method, request->params)) {
        ask_refuse(ask, RPC_UNKNOWN_METHOD, ASK_UNDECLARED);
    } else if (call->state == CALL_ABANDONED || call->lingers) {
        ask_refuse(ask, RPC_INTERNAL_ERROR, "the client has given up the call");
    } else {
        struct buf text = {0};
        buf_add_char(&text, '{');
        js_add_member(&text, "method", request->method);
        js_add_member(&text, "params", request->params);
        buf_add_char(&text, '}');
        ask->request = blob_take(&text);
        if (call->state == CALL_SENT)
            call_wait(call, CALL_SENT, 0); /* so that requests sent together travel together */
    }
}

static void issue_state(struct upstream_call *call)
{
    uint8_t secret[sizeof call->request_state / 2];
    randombytes_buf(secret, sizeof secret);
    sodium_bin2hex(call->request_state, sizeof call->request_state, secret, sizeof secret);
    table_add(&call->upstream->parked, &call->node, span_of(call->request_state));
}

void park_forget(struct upstream_call *call)
{
    if (call->request_state[0] != '\0')
        table_remove(&call->upstream->parked, &call->node);
    call->request_state[0] = '\0';
}

static bool add_questions(struct buf *out, const struct upstream_call *call)
{
    size_t before = out->n;
    const struct ask *ask;
    TAILQ_FOREACH (ask, &call->route->asks, entry) {
        if (ask->call == call) {
            js_comma(out);
            buf_printf(out, "\"%" PRIu64 "\":", ask->number);
            buf_add(out, ask->request->bytes);
        }
    }
    return out->n > before;
}

void park_if_asked(struct upstream_call *call)
{
    if (call->upstream->parked.count == PARKED_MAX || call->lingers)
        asks_refuse_call(call);
    struct buf result = {0};
    buf_add_string(&result, "{\"resultType\":\"input_required\",\"inputRequests\":{");
    if (!add_questions(&result, call)) {
        buf_free(&result);
        return;
    }
    issue_state(call);
    buf_printf(&result, "},\"requestState\":\"%s\"}", call->request_state);
    struct blob *owner = blob_take(&result);
    call_wait(call, CALL_PARKED, PARKED_MS);
    call_answer(call, (struct upstream_reply){REPLY_RESULT, owner->bytes, owner});
    blob_unref(owner);
}

static bool is_same_text(struct span a, struct span b)
{
    struct buf x = {0}, y = {0};
    bool same = span_equal(js_text(a, &x), js_text(b, &y));
    buf_free(&x);
    buf_free(&y);
    return same;
}

struct upstream_call *park_find(const struct upstream *upstream,
                                const struct upstream_request *request)
{
    if (upstream->parked.count == 0 || request->caller->era != ERA_MODERN)
        return NULL;
    struct buf scratch = {0};
    struct table_node *node =
        table_find(&upstream->parked, js_text(js_get(request->params, "requestState"), &scratch));
    buf_free(&scratch);
    if (node == NULL)
        return NULL;
    struct upstream_call *call = CONTAINER_OF(node, struct upstream_call, node);
    bool is_retry = span_equal(call->caller.headers, request->caller->headers) &&
                    span_equal(call->method, request->method) &&
                    is_same_text(mcp_header_name(call->method, call->params),
                                 mcp_header_name(request->method, request->params));
    return is_retry ? call : NULL;
}

/* What the client leaves unanswered is asked again. */
void park_resume(struct upstream_call *call, const struct upstream_request *request)
{
    park_forget(call);
    call_adopt(call, request);
    if (call->reply.owner != NULL) {
        call_wait(call, CALL_REPLYING, 0);
        return;
    }
    for (struct js_walk w = js_members(js_get(call->params, "inputResponses")); js_next(&w);) {
        struct ask *ask = ask_find(call->route, minted_number(w.name));
        if (ask != NULL && ask->call == call && js_type(w.value) == JS_OBJECT)
            ask_settle(ask, w.value, SPAN_NONE);
    }
    call->has_slot = true; /* it is running already, so it cannot be made to queue */
    call->upstream->running++;
    call_wait(call, CALL_SENT, 0);
}
