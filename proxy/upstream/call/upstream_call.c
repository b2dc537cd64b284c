#include "proxy/upstream/call/upstream_call.h"

#include "proxy/upstream/http/fetch.h"

void call_adopt(struct upstream_call *call, const struct upstream_request *request)
{
    struct upstream_session *earlier = call->caller.session;
    call->caller = *request->caller;
    call->method = request->method;
    call->params = request->params;
    call->sent_count = request->sent_count;
    call->input_schema =
        span_contains(request->input_schema, "x-mcp-header") ? request->input_schema : SPAN_NONE;
    buf_free(&call->bytes);
    blob_unref(call->arguments);
    call->arguments = blob_ref(request->arguments);
    caller_copy(&call->bytes, &call->caller,
                (struct span *[]){&call->method, &call->params, &call->input_schema}, 3);
    if (call->caller.session != NULL)
        call->caller.session->references++;
    upstream_session_unref(earlier);
}

struct upstream_call *upstream_call_new(struct upstream_calls *set,
                                        const struct upstream_request *request)
{
    struct upstream_call *call = xmalloc(sizeof *call);
    *call = (struct upstream_call){set, .urgent = request->urgent, .pending.call = call};
    call_adopt(call, request);
    call->ticket = (struct ticket){.client = call->caller.client_id,
                                   .timing.deadline_ms = request->deadline_ms};
    struct upstream_session *session = call->caller.session;
    call->client = session != NULL ? session->client : ++set->backends->last_client;
    call->backend = caller_backend(set->backends, &call->caller);
    if (!call->urgent || session != NULL || call->caller.era == ERA_MODERN)
        backend_note_client(call->backend, call->client);
    TAILQ_INSERT_TAIL(&call->backend->calls, call, backend_entry);
    LIST_INSERT_HEAD(&set->all, call, entry);
    upstream_context_hold(set->backends->upstream);
    return call;
}

/* After this nothing but its timer can reach the call. */
static void withdraw(struct upstream_call *call)
{
    if (call->ticket.state == TICKET_QUEUED)
        admission_leave(&call->set->admission, &call->ticket, loop_now_ms());
    rpc_client_end(&call->backend->conn.rpc, &call->pending);
    subscriber_leave(&call->subscriber);
    server_requests_detach(call->backend, &call->recipient);
}

void call_end_input(struct upstream_call *call)
{
    if (call->input.state == INPUT_SUSPENDED)
        table_remove(&call->set->suspended, &call->input.node);
    call->input.state = INPUT_NONE;
}

void upstream_call_free(struct upstream_call *call)
{
    withdraw(call);
    call_end_input(call);
    TAILQ_REMOVE(&call->backend->calls, call, backend_entry);
    LIST_REMOVE(call, entry);
    call->backend->used_ms = loop_now_ms();
    admission_leave(&call->set->admission, &call->ticket, loop_now_ms());
    upstream_session_unref(call->caller.session);
    backend_unref(call->backend);
    upstream_context_release(call->set->backends->upstream);
    timer_free(call->timer);
    blob_unref(call->reply.owner);
    buf_free(&call->input.members);
    buf_free(&call->input.responses);
    buf_free(&call->bytes);
    blob_unref(call->arguments);
    free(call);
}

static void on_timer(void *context)
{
    struct upstream_call *call = context;
    call->on_timer(call);
}

void call_schedule(struct upstream_call *call, uint64_t ms, call_step *step)
{
    if (call->timer == NULL)
        call->timer = timer_new(on_timer, call);
    call->on_timer = step;
    timer_start(call->timer, ms);
}

void call_answer(struct upstream_call *call, struct upstream_reply reply)
{
    admission_leave(&call->set->admission, &call->ticket, loop_now_ms());
    struct upstream_context *upstream = call->backend->set->upstream;
    int status;
    if ((reply.status == 429 || reply.status == 503) && reply.retry_after_s == 0)
        reply.retry_after_s =
            pauses_left(&upstream->pauses, call->caller.headers, loop_now_ms(), &status);
    reply.asked = call->input.asked;
    reply.may_have_asked = call->input.may_have_asked;
    call->recipient.listener = NULL;
    call->on_reply(call->recipient.context, &reply);
}

void upstream_call_finish(struct upstream_call *call)
{
    call_answer(call, call->reply);
    upstream_call_free(call);
}

void call_set_reply(struct upstream_call *call, const struct upstream_reply *reply)
{
    blob_ref(reply->owner);
    blob_unref(call->reply.owner);
    call->reply = *reply;
    call->state = REQUEST_REPLYING;
    withdraw(call);
    if (call->input.state != INPUT_SUSPENDED) {
        call_end_input(call);
        call_schedule(call, 0, upstream_call_finish);
    }
}

void call_reply_json(struct upstream_call *call, bool is_error, struct span json)
{
    struct blob *owner = blob_copy(json);
    call_set_reply(
        call, &(struct upstream_reply){is_error ? REPLY_ERROR : REPLY_RESULT, owner->bytes, owner});
    blob_unref(owner);
}

void call_reply_error(struct upstream_call *call, int code, const char *message)
{
    struct buf error = {0};
    rpc_write_error(&error, code, span_of(message), SPAN_NONE);
    call_reply_json(call, true, buf_span(&error));
    buf_free(&error);
}

static int status_of(const struct upstream_call *call, const struct failure *failure)
{
    if (failure->kind == FAILURE_DENIED &&
        headers_contain(call->caller.headers, SPAN("authorization")))
        return failure->http_status;
    /* These are about the call. Any other is about our conversation with the upstream. */
    if (failure->http_status == 413 || failure->http_status == 429 || failure->http_status == 504)
        return failure->http_status;
    bool is_away = failure->kind == FAILURE_UNREACHABLE || failure->kind == FAILURE_UNAVAILABLE ||
                   failure->kind == FAILURE_SILENT;
    return is_away ? 503 : 502;
}

void call_reply_failure(struct upstream_call *call, const struct failure *failure)
{
    struct upstream_reply reply = {REPLY_FAILURE, .status = status_of(call, failure),
                                   .retry_after_s = failure->retry_after_s};
    bool is_callers = reply.status == 401 || reply.status == 403;
    struct buf bytes = {0};
    if (is_callers)
        buf_printf(&bytes, "the upstream refused the credentials with HTTP status %d",
                   reply.status);
    else
        buf_add_string(&bytes, failure->text);
    if (failure->excerpt[0] != '\0' && span_is(call->method, "tools/call"))
        buf_printf(&bytes, ": %s", failure->excerpt);
    size_t length = bytes.n;
    buf_add_string(&bytes, is_callers ? failure->challenge : "");
    reply.owner = blob_take(&bytes);
    reply.text = (struct span){reply.owner->bytes.p, length};
    if (reply.owner->bytes.n > length)
        reply.challenge = span_after(reply.owner->bytes, length);
    call_set_reply(call, &reply);
    blob_unref(reply.owner);
}
