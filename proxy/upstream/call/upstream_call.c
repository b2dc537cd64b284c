#include "proxy/upstream/call/upstream_call.h"

#include <assert.h>

#include "proxy/upstream/session/capabilities.h"

/* How long a cancelled call is taken to be running, if the upstream was told and if it was not. */
enum { CANCELLED_MS = 30 * 1000, UNCANCELLED_MS = 5 * 60 * 1000 };

#define TO(state) (1U << CALL_##state)

/* The whole road. Besides, a call in any state can be cancelled. */
static const unsigned next_states[CALL_CANCELLED + 1] = {
    [CALL_NEW] = TO(QUEUED) | TO(AWAITING_CHILD) | TO(CONNECTING) | TO(REPLYING),
    [CALL_QUEUED] = TO(AWAITING_CHILD) | TO(CONNECTING) | TO(REPLYING),
    [CALL_AWAITING_CHILD] = TO(AWAITING_CHILD) | TO(CONNECTING) | TO(REPLYING),
    [CALL_CONNECTING] = TO(CONNECTING) | TO(SENT) | TO(SUBSCRIBING) | TO(REPLYING),
    [CALL_SENT] = TO(CONNECTING) | TO(CHECKING) | TO(COLLECTING) | TO(SUSPENDED) | TO(REPLYING),
    [CALL_CHECKING] = TO(CONNECTING) | TO(REPLYING),
    [CALL_COLLECTING] = TO(CONNECTING) | TO(REPLYING),
    [CALL_SUSPENDED] = TO(SENT) | TO(HELD),
    [CALL_HELD] = TO(REPLYING),
    [CALL_SUBSCRIBING] = TO(LISTENING) | TO(REPLYING),
    [CALL_LISTENING] = TO(REPLYING),
};

static void enter(struct upstream_call *call, enum upstream_call_state state)
{
    assert((next_states[call->state] | TO(CANCELLED)) & 1U << state);
    call->state = state;
}

/* The head of a `for` loop, in which `*feature` is each in turn. */
#define EACH_FEATURE(call)                                                                         \
    const struct call_feature *const *feature = (call)->set->features;                             \
    *feature != NULL;                                                                              \
    feature++

static struct upstream_context *upstream_of(const struct upstream_call *call)
{
    return call->set->backends->upstream;
}

static void on_timer(void *context)
{
    struct upstream_call *call = context;
    call->on_timer(call);
}

void upstream_call_schedule(struct upstream_call *call, uint64_t ms, upstream_call_step *step)
{
    if (call->timer == NULL)
        call->timer = timer_new(on_timer, call);
    call->on_timer = step;
    timer_start(call->timer, ms);
}

void upstream_call_move(struct upstream_call *call, struct backend *to)
{
    struct backend *from = call->backend;
    call->backend = backend_ref(to);
    TAILQ_REMOVE(&from->calls, call, backend_entry);
    TAILQ_INSERT_TAIL(&to->calls, call, backend_entry);
    backend_unref(from);
}

/* Replying */

/* After this nothing but its timer can reach the call. */
static void withdraw(struct upstream_call *call)
{
    if (call->queued.state == ENTRY_QUEUED)
        admission_leave(&call->set->admission, &call->queued, loop_now_ms());
    rpc_client_end(&call->backend->conn->rpc, &call->pending);
    server_requests_detach(call->set->backends, &call->recipient, false);
}

static void call_free(struct upstream_call *call)
{
    withdraw(call);
    for (EACH_FEATURE(call))
        if ((*feature)->on_end != NULL)
            (*feature)->on_end(call);
    TAILQ_REMOVE(&call->backend->calls, call, backend_entry);
    LIST_REMOVE(call, entry);
    call->backend->used_ms = loop_now_ms();
    admission_leave(&call->set->admission, &call->queued, loop_now_ms());
    upstream_session_unref(call->caller.session);
    backend_unref(call->backend);
    upstream_context_release(upstream_of(call));
    timer_free(call->timer);
    blob_unref(call->reply.owner);
    buf_free(&call->bytes);
    blob_unref(call->arguments);
    free(call);
}

static void answer_caller(struct upstream_call *call)
{
    admission_leave(&call->set->admission, &call->queued, loop_now_ms());
    struct upstream_reply reply = call->reply;
    int status;
    if ((reply.status == 429 || reply.status == 503) && reply.retry_after_s == 0)
        reply.retry_after_s =
            pauses_left(&upstream_of(call)->pauses, call->caller.headers, loop_now_ms(), &status);
    call->recipient.listener = NULL;
    call->on_reply(call->recipient.context, &reply);
}

static void finish(struct upstream_call *call)
{
    assert(call->state == CALL_REPLYING);
    answer_caller(call);
    call_free(call);
}

/* Takes over the reference to `reply.owner`. What is known about the call stays. */
static void keep_reply(struct upstream_call *call, struct upstream_reply reply)
{
    blob_unref(call->reply.owner);
    memcpy(&call->reply, &reply, offsetof(struct upstream_reply, asked));
}

static void keep_json(struct upstream_call *call, bool is_error, struct blob *json)
{
    keep_reply(call,
               (struct upstream_reply){is_error ? REPLY_ERROR : REPLY_RESULT, json->bytes, json});
}

void upstream_call_rewrite(struct upstream_call *call, struct buf *result)
{
    keep_json(call, false, blob_take(result));
}

void upstream_call_reply_as_is(struct upstream_call *call)
{
    enter(call, call->state == CALL_SUSPENDED ? CALL_HELD : CALL_REPLYING);
    withdraw(call);
    if (call->state == CALL_REPLYING)
        upstream_call_schedule(call, 0, finish);
}

void upstream_call_reply(struct upstream_call *call, bool is_error, struct span json)
{
    keep_json(call, is_error, blob_copy(json));
    upstream_call_reply_as_is(call);
}

void upstream_call_reply_error(struct upstream_call *call, int code, const char *message)
{
    struct buf error = {0};
    rpc_write_error(&error, code, span_of(message), SPAN_NONE);
    keep_json(call, true, blob_take(&error));
    upstream_call_reply_as_is(call);
}

static void keep_failure(struct upstream_call *call, const struct failure *failure)
{
    bool is_callers = upstream_forwards_credentials(upstream_of(call), call->caller.headers);
    keep_reply(call, failure_reply(failure, is_callers, call_runs_tool(call)));
}

void upstream_call_fail(struct upstream_call *call, const struct failure *failure)
{
    keep_failure(call, failure);
    upstream_call_reply_as_is(call);
}

/* Sending */

/* A legacy client without a session cannot be asked anything, so it has nothing to declare. */
static struct client_meta client_of(const struct caller *caller, struct buf *scratch)
{
    if (caller->era == ERA_MODERN)
        return (struct client_meta){caller->capabilities, caller->info, caller->log_level};
    if (caller->session == NULL)
        return (struct client_meta){.info = caller->info};
    capabilities_carry(scratch, caller->capabilities, ERA_LEGACY, ERA_MODERN);
    return (struct client_meta){buf_span(scratch), caller->info,
                                severity_name(caller->session->severity)};
}

/* A call counts once, and not if the transport will refuse it for the upstream's Retry-After. */
static void count_as_sent(struct upstream_call *call)
{
    int status;
    if (call->sent_count != NULL && pauses_left(&upstream_of(call)->pauses, call->caller.headers,
                                                loop_now_ms(), &status) == 0) {
        ++*call->sent_count;
        call->sent_count = NULL;
    }
}

static bool may_write(const struct upstream_call *call)
{
    return call_runs_tool(call) && !call->is_read && !call->urgent;
}

static void transmit(struct upstream_call *call)
{
    struct connection *conn = call->backend->conn;
    struct buf capabilities = {0}, scratch = {0};
    struct outgoing request = {call->method, call->params, call->input_schema,
                               .arguments = blob_span(call->arguments)};
    if (rpc_client_era(&conn->rpc) == ERA_MODERN)
        request.client = client_of(&call->caller, &capabilities);
    for (EACH_FEATURE(call))
        if ((*feature)->before_send != NULL)
            (*feature)->before_send(call, &request, &scratch);
    count_as_sent(call);
    enter(call, CALL_SENT);
    conn->has_written |= may_write(call);
    call->reply.state = backend_state(call->backend);
    call->queued.sent_ms = loop_now_ms();
    rpc_client_send(&conn->rpc, &call->pending, &request);
    buf_free(&capabilities);
    buf_free(&scratch);
}

static void serve(struct upstream_call *call, const struct failure *outage)
{
    for (EACH_FEATURE(call))
        if ((*feature)->serve != NULL && (*feature)->serve(call, outage))
            return;
    if (outage != NULL)
        upstream_call_fail(call, outage);
    else
        transmit(call);
}

void upstream_call_send(struct upstream_call *call)
{
    struct connection *conn = call->backend->conn;
    enter(call, CALL_CONNECTING);
    connection_open(conn);
    if (conn->state == CONNECTION_OPEN || conn->state == CONNECTION_DOWN)
        serve(call, conn->state == CONNECTION_DOWN ? conn->failure : NULL);
}

void upstream_calls_continue(struct backend *backend, const struct failure *outage)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (call->state == CALL_CONNECTING || (call->state == CALL_SUBSCRIBING && outage != NULL))
            serve(call, outage);
}

/* A method that we do not know may write, like a tool that we do not know. */
static bool is_repeatable(const struct upstream_call *call)
{
    struct span method = call->method;
    if (call_runs_tool(call))
        return !may_write(call);
    return span_ends(method, "/list") || span_is(method, "resources/read") ||
           span_is(method, "prompts/get") || span_is(method, "completion/complete") ||
           span_is(method, "tasks/get") || span_is(method, "tasks/result");
}

void upstream_call_resend(struct upstream_call *call, bool may_have_run)
{
    if (call->resent || (may_have_run && !is_repeatable(call))) {
        upstream_call_reply_as_is(call);
    } else {
        call->resent = true;
        upstream_call_send(call);
    }
}

static void on_completion(struct pending_request *pending, const struct completion *completion)
{
    struct upstream_call *call = pending->call;
    const struct failure *failure = completion->failure;
    enum upstream_call_state state = call->state;
    assert(state == CALL_SENT || state == CALL_SUSPENDED || state == CALL_CANCELLED);
    call->reply.asked |= completion->needs_input;
    if (failure == NULL) {
        blob_ref(completion->reply.owner);
        keep_reply(call, completion->reply);
        backend_describe_reply(call->backend, &call->reply);
        /* The time that a person took to answer, or a server to refuse, shows no line. */
        if (!call->reply.asked && call->reply.status < 429)
            admission_answered(&call->queued, loop_now_ms());
    } else {
        keep_failure(call, failure);
    }
    for (EACH_FEATURE(call)) {
        if ((*feature)->on_completion != NULL)
            (*feature)->on_completion(call, completion);
        if (call->state != state)
            return;
    }
    if (state == CALL_CANCELLED) {
        upstream_call_schedule(call, 0, call_free);
        return;
    }
    upstream_call_reply_as_is(call);
    if (state == CALL_SENT && failure == NULL)
        finish(call); /* at once, so that it precedes whatever the upstream said next */
}

/* Waiting for something other than a response */

void upstream_call_wait(struct upstream_call *call, enum upstream_call_state state)
{
    assert((TO(AWAITING_CHILD) | TO(CHECKING) | TO(COLLECTING) | TO(SUBSCRIBING) | TO(LISTENING)) &
           1U << state);
    call->resent &= state == CALL_CHECKING;
    enter(call, state);
}

void upstream_call_suspend(struct upstream_call *call, struct span result)
{
    enter(call, CALL_SUSPENDED);
    keep_json(call, false, blob_copy(result));
    answer_caller(call);
}

/* Copies the caller's side of a request. */
static void adopt(struct upstream_call *call, const struct upstream_request *request)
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

void upstream_call_resume(struct upstream_call *call, const struct upstream_request *retry)
{
    adopt(call, retry);
    if (call->state == CALL_HELD) {
        upstream_call_reply_as_is(call);
    } else {
        enter(call, CALL_SENT);
        admission_occupy(&call->set->admission, &call->queued);
    }
}

/* Leaving the queue */

void upstream_call_start(struct upstream_call *call)
{
    for (EACH_FEATURE(call))
        if ((*feature)->route != NULL && (*feature)->route(call))
            return;
    upstream_call_send(call);
}

void upstream_call_drop(struct upstream_call *call, const char *why)
{
    struct connection *conn = call->backend->conn;
    if (call->state == CALL_CANCELLED) {
        rpc_client_end(&conn->rpc, &call->pending);
        upstream_call_schedule(call, 0, call_free);
    } else if (call->state != CALL_REPLYING) {
        if (conn->upstream->config.forward_cancel && conn->state == CONNECTION_OPEN)
            rpc_client_cancel(&conn->rpc, &call->pending);
        struct failure failure =
            failure_of(FAILURE_BAD, "the upstream has not answered, and %s", why);
        failure.http_status = 504;
        upstream_call_fail(call, &failure);
    }
}

static bool needs_slot(const struct upstream_call *call)
{
    for (EACH_FEATURE(call))
        if ((*feature)->needs_no_slot != NULL && (*feature)->needs_no_slot(call))
            return false;
    return !call->urgent;
}

/* Beginning and ending */

static void reply_stopping(struct upstream_call *call)
{
    struct failure failure = failure_of(FAILURE_UNAVAILABLE, "the proxy is shutting down");
    if (call->state == CALL_LISTENING)
        upstream_call_reply(call, false, SPAN("{}"));
    else
        upstream_call_fail(call, &failure);
}

struct upstream_call *upstream_call_submit(struct upstream_calls *calls,
                                           const struct upstream_request *request)
{
    struct upstream_call *call = xmalloc(sizeof *call);
    *call = (struct upstream_call){CALL_NEW, calls, .urgent = request->urgent,
                                   .is_read = request->is_read, .pending = {on_completion, call}};
    adopt(call, request);
    struct upstream_session *session = call->caller.session;
    struct backend *backend = call->backend = caller_backend(calls->backends, &call->caller);
    bool has_own_slots = backend->kind == BACKEND_SESSION && backend_is_own_child(backend);
    call->queued = (struct queue_entry){call->caller.client_id, request->deadline_ms,
                                        has_own_slots ? &backend->slots : &calls->shared_slots};
    call->client = session != NULL ? session->client : ++calls->backends->last_client;
    if (!call->urgent || session != NULL || call->caller.era == ERA_MODERN)
        backend_note_client(backend, call->client);
    TAILQ_INSERT_TAIL(&backend->calls, call, backend_entry);
    LIST_INSERT_HEAD(&calls->all, call, entry);
    upstream_context_hold(upstream_of(call));

    if (upstream_of(call)->stopping) {
        reply_stopping(call);
    } else if (needs_slot(call)) {
        enter(call, CALL_QUEUED);
        upstream_calls_enqueue(call);
    } else {
        upstream_call_start(call);
    }
    return call;
}

/* It is never freed at once, so that a callback may cancel the call that it was made for. */
void upstream_cancel(struct upstream_call *call)
{
    struct connection *conn = call->backend->conn;
    bool forwards = conn->upstream->config.forward_cancel;
    upstream_caller_left(call);
    enter(call, CALL_CANCELLED);
    call->recipient = (struct recipient){.has_left = true};
    if (forwards && conn->state == CONNECTION_OPEN)
        rpc_client_cancel(&conn->rpc, &call->pending);
    server_requests_detach(call->set->backends, &call->recipient, true);
    for (EACH_FEATURE(call))
        if ((*feature)->on_end != NULL)
            (*feature)->on_end(call);

    /* On a shared stream it stays on record, since it may cause what the upstream says next. */
    if (forwards && call_may_run(call) && rpc_client_has_streams(&conn->rpc))
        rpc_client_end(&conn->rpc, &call->pending);
    uint64_t running_ms = forwards ? CANCELLED_MS : UNCANCELLED_MS;
    upstream_call_schedule(call, call_may_run(call) ? running_ms : 0, call_free);
    if (call_may_run(call))
        admission_overdue(&call->set->admission, &call->queued, loop_now_ms());
    else
        admission_leave(&call->set->admission, &call->queued, loop_now_ms());
}

void upstream_calls_stop(struct upstream_calls *calls)
{
    struct upstream_call *call;
    calls->admission.max_running = 0;
    LIST_FOREACH (call, &calls->all, entry) {
        if (call->state == CALL_SUSPENDED || call->state == CALL_HELD)
            upstream_cancel(call);
        if (call->state == CALL_CANCELLED)
            upstream_call_schedule(call, 0, call_free);
        else if (call->state != CALL_REPLYING)
            reply_stopping(call);
    }
}

void upstream_calls_free(struct upstream_calls *calls)
{
    for (struct upstream_call *call = LIST_FIRST(&calls->all), *next; call != NULL; call = next) {
        next = LIST_NEXT(call, entry);
        call_free(call);
    }
    admission_free(&calls->admission);
    table_free(&calls->suspended);
    timer_free(calls->review);
}
