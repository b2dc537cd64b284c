#include "proxy/upstream/input_retry.h"

#include "proxy/upstream/server_request.h"

/* A result with a state and no question asks to be called again, which need not be in haste. */
enum { ROUNDS_MAX = 16, QUESTIONS_MAX = 64, PAUSE_MS = 100 };

static void count_down(struct upstream_call *call, uint64_t pause_ms)
{
    if (call->state == CALL_GATHERING && --call->unanswered == 0)
        call_wait(call, CALL_GATHERING, pause_ms);
}

static void put_question(struct upstream_call *call, struct span key, struct span request)
{
    struct span method = js_get(request, "method"), params = js_get(request, "params");
    struct ask *ask = ask_new(call->route, key, call, call->caller.session);
    ask->is_input = true;
    call->unanswered++;
    if (js_type(method) != JS_STRING || (params.n > 0 && js_type(params) != JS_OBJECT))
        ask_refuse(ask, RPC_INTERNAL_ERROR, "the upstream's request for input is malformed");
    else
        ask_client(ask, method, params);
}

void rounds_begin(struct upstream_call *call, struct span result)
{
    struct span requests = js_get(result, "inputRequests");
    size_t count = 0;
    for (struct js_walk w = js_members(requests); js_next(&w);)
        count++;
    if (++call->rounds > ROUNDS_MAX || count > QUESTIONS_MAX) {
        struct fault fault = fault_of(FAULT_BAD, "the upstream asks for input without end");
        call_reply_fault(call, &fault);
        return;
    }
    call->state = CALL_GATHERING;
    call->resent = false;
    call->retry.n = 0;
    js_add_member(&call->retry, "requestState", js_get(result, "requestState"));
    call->has_responses = count > 0;
    if (call->has_responses)
        js_add_member(&call->retry, "inputResponses", SPAN("{"));

    call->unanswered = 1; /* until all are put */
    for (struct js_walk w = js_members(requests); call->state == CALL_GATHERING && js_next(&w);)
        put_question(call, w.name, w.value);
    count_down(call, count > 0 ? 0 : PAUSE_MS);
}

/* The client's own error is not passed back as it is: "method not found" would speak of the call.
 */
static void fail(struct upstream_call *call, struct span error)
{
    struct buf scratch = {0};
    char *message = xformat("the upstream needs input that the client did not give: %.*s",
                            SPAN_ARG(js_text(js_get(error, "message"), &scratch)));
    call_reply_error(call, RPC_INTERNAL_ERROR, message);
    free(message);
    buf_free(&scratch);
}

void rounds_take(struct upstream_call *call, struct span key, struct span result, struct span error)
{
    if (error.n > 0) {
        fail(call, error);
        return;
    }
    js_comma(&call->retry);
    buf_add(&call->retry, key);
    buf_add_char(&call->retry, ':');
    buf_add(&call->retry, result);
    count_down(call, 0);
}

struct span rounds_params(const struct upstream_call *call, struct buf *scratch)
{
    buf_add_char(scratch, '{');
    buf_add(scratch, buf_span(&call->retry));
    buf_add_string(scratch, call->has_responses ? "}" : "");
    js_add_members(scratch, call->params,
                   (const char *const[]){"requestState", "inputResponses", NULL});
    buf_add_char(scratch, '}');
    return buf_span(scratch);
}
