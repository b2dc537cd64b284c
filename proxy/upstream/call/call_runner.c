#include "proxy/upstream/call/call_runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "proxy/upstream/call/input_bridge.h"
#include "proxy/upstream/call/local.h"
#include "proxy/upstream/call/pool.h"
#include "proxy/upstream/call/result_filter.h"
#include "proxy/upstream/session/capabilities.h"

/* How long a cancelled call is taken to be running, if the upstream was told and if it was not. */
enum { CANCELLED_MS = 30 * 1000, UNCANCELLED_MS = 5 * 60 * 1000 };

enum { REVIEW_MS = 10, TASK_WAITS_PER_OVERDUE = 4, CHILD_OVERDUE_MAX = 256, URL_OVERDUE_MAX = 64 };

/* A legacy client without a session cannot be asked anything, so it has nothing to declare. */
static struct client_meta client_of(const struct upstream_call *call, struct buf *scratch)
{
    const struct caller *caller = &call->caller;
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
    struct upstream_context *upstream = call->set->backends->upstream;
    int status;
    if (call->sent_count != NULL &&
        pauses_left(&upstream->pauses, call->caller.headers, loop_now_ms(), &status) == 0) {
        ++*call->sent_count;
        call->sent_count = NULL;
    }
}

static void send_call(struct upstream_call *call)
{
    struct connection *conn = &call->backend->conn;
    struct buf capabilities = {0}, params = {0};
    struct outgoing_request request = {call->method, call->params, call->input_schema,
                                       .arguments = blob_span(call->arguments)};
    if (rpc_client_era(&conn->rpc) == ERA_MODERN)
        request.client = client_of(call, &capabilities);
    else if (severity_of(call->caller.log_level) != SEVERITY_NONE)
        backend_want_logs(call->backend, SEVERITY_ALL);
    if (call->input.retries > 0)
        request.params = input_retry_params(call, &params);
    count_as_sent(call);
    call->state = REQUEST_SENT;
    call->ticket.timing.sent_ms = loop_now_ms();
    rpc_client_send(&conn->rpc, &call->pending, &request);
    buf_free(&capabilities);
    buf_free(&params);
}

/* Sends the call as soon as its connection is open. */
static void call_proceed(struct upstream_call *call)
{
    struct connection *conn = &call->backend->conn;
    call->state = REQUEST_CONNECTING;
    connection_open(conn);
    if (conn->state == CONNECTION_OPEN && !local_serve(call))
        send_call(call);
    else if (conn->state == CONNECTION_DOWN && !local_survives_outage(call, conn->failure))
        call_reply_failure(call, conn->failure);
}

void calls_on_open(struct backend *backend)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (call->state == REQUEST_CONNECTING)
            call_proceed(call);
}

void calls_on_down(struct backend *backend, const struct failure *failure)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry) {
        if (call->state == REQUEST_CONNECTING
                ? !local_survives_outage(call, failure)
                : call->state == REQUEST_SUBSCRIBING && call->subscriber.subs == NULL)
            call_reply_failure(call, failure);
    }
}

static void on_completion(struct pending_request *pending, const struct completion *completion)
{
    struct upstream_call *call = pending->call;
    const struct failure *failure = completion->failure;
    bool is_suspended = call->input.state == INPUT_SUSPENDED;
    call->input.asked |= completion->needs_input;
    /* The time that a person took to answer, or a server to refuse, says nothing of its pace. */
    pace_leave(&call->ticket.timing,
               failure == NULL && !call->input.asked && completion->reply.status < 429,
               loop_now_ms());
    if (span_is(call->method, "tools/call") && (failure != NULL || completion->reply.status < 500))
        call->backend->set->on_tool_called(call->backend, failure);
    if (completion->needs_input) {
        pool_expect_retry(call, completion->reply.text);
        call->backend->set->uses_roots |= span_contains(completion->reply.text, "\"roots/list\"");
    }
    if (call->state == REQUEST_ABANDONED) {
        call_schedule(call, 0, upstream_call_free);
    } else if (failure != NULL && failure->kind == FAILURE_FORGOTTEN && !call->resent &&
               !is_suspended) {
        call->resent = true;
        call_proceed(call);
    } else if (failure != NULL) {
        call_reply_failure(call, failure);
    } else if (completion->needs_input && call->caller.era == ERA_LEGACY) {
        input_retry_begin(call, completion->reply.text);
    } else if (!local_rewrite(call, &completion->reply) && !result_filter(call, completion)) {
        call_set_reply(call, &completion->reply);
        if (!is_suspended) /* at once, so that it precedes whatever the upstream said next */
            upstream_call_finish(call);
    }
}

/* Admission */

static void refuse(struct upstream_call *call, struct failure failure, uint64_t retry_after_ms)
{
    failure.retry_after_s = (unsigned)MAX((retry_after_ms + 999) / 1000, 1);
    size_t used = strlen(failure.text); /* a model sees the message, and no header */
    snprintf(failure.text + used, sizeof failure.text - used, "; try again in %u s",
             failure.retry_after_s);
    call_reply_failure(call, &failure);
}

static void start(struct upstream_call *call)
{
    struct failure failure;
    if (pool_assign(call, &failure))
        call_proceed(call);
    else
        refuse(call, failure, 0);
}

static void on_start(struct ticket *ticket)
{
    start(CONTAINER_OF(ticket, struct upstream_call, ticket));
}

static struct failure failure_of_refusal(const struct admission *admission, enum refusal why)
{
    switch (why) {
    case REFUSED_QUEUE_FULL:
        break;
    case REFUSED_TOO_LATE:
        return failure_of(FAILURE_UNAVAILABLE,
                          "the upstream is busy and would not answer within the "
                          "timeout, so the call was not sent");
    case REFUSED_HANGS:
        return failure_of(FAILURE_UNAVAILABLE,
                          "the latest calls to this endpoint all timed out and "
                          "more are running, so this one was not sent");
    }
    return failure_of(FAILURE_UNAVAILABLE,
                      "the upstream is busy: %" PRIu64 " calls are running "
                      "(max_concurrent) and %" PRIu64 " are queued (max_queued)",
                      admission->running, admission->queued);
}

static void on_refuse(struct ticket *ticket, enum refusal why, uint64_t retry_after_ms)
{
    struct upstream_call *call = CONTAINER_OF(ticket, struct upstream_call, ticket);
    refuse(call, failure_of_refusal(&call->set->admission, why), retry_after_ms);
}

/* Stops waiting for a call that has been sent, to bound how many there are. */
static void drop(struct upstream_call *call, const char *why)
{
    struct connection *conn = &call->backend->conn;
    if (call->state == REQUEST_ABANDONED) {
        rpc_client_end(&conn->rpc, &call->pending);
        call_schedule(call, 0, upstream_call_free);
    } else if (call->state != REQUEST_REPLYING) {
        if (conn->upstream->config.forward_cancel && conn->state == CONNECTION_OPEN)
            rpc_client_cancel(&conn->rpc, &call->pending);
        struct failure failure =
            failure_of(FAILURE_BAD, "the upstream has not answered, and %s", why);
        failure.http_status = 504;
        call_reply_failure(call, &failure);
    }
}

static void on_drop(struct ticket *ticket)
{
    drop(CONTAINER_OF(ticket, struct upstream_call, ticket), "too many calls are overdue");
}

static void review(void *context)
{
    struct upstream_calls *calls = context;
    admission_review(&calls->admission, loop_now_ms());
    if (calls->admission.queued > 0)
        timer_start(calls->review, REVIEW_MS);
}

static void enqueue(struct upstream_call *call)
{
    struct upstream_calls *calls = call->set;
    struct paced_call *timing = &call->ticket.timing;
    bool is_tool = span_is(call->method, "tools/call"), was_empty = calls->admission.queued == 0;
    timing->pace = call->backend->pace != NULL ? call->backend->pace : calls->backends->pace;
    timing->tool = pace_tool(timing->pace, is_tool ? js_get(call->params, "name") : call->method);
    admission_enter(&calls->admission, &call->ticket, loop_now_ms());
    if (was_empty && calls->admission.queued > 0)
        timer_start(calls->review, REVIEW_MS);
}

/* tasks/result lasts as long as its task and asks no work of its own, so it takes no slot. Of too
 * many the oldest ends, since its client is the likeliest to have gone, and can ask again. */
static void await_task(struct upstream_call *call)
{
    uint64_t count = 0, max = TASK_WAITS_PER_OVERDUE * call->set->admission.max_overdue;
    struct upstream_call *other;
    LIST_FOREACH (other, &call->set->all, entry)
        if (call_may_run(other) && span_is(other->method, "tasks/result") && ++count >= max)
            drop(other, "too many requests for tasks/result are pending");
    start(call);
}

static void reply_stopping(struct upstream_call *call)
{
    struct failure failure = failure_of(FAILURE_UNAVAILABLE, "the proxy is shutting down");
    if (call->state == REQUEST_LISTENING)
        call_reply_json(
            call, false,
            SPAN("{\"resultType\":\"complete\",\"_meta\":{\"" META_SUBSCRIPTION "\":0}}"));
    else
        call_reply_failure(call, &failure);
}

void upstream_call_submit(struct upstream_call *call)
{
    call->pending.on_end = on_completion;
    call->input = (struct input_bridge){.resend = call_proceed, .give_up = upstream_call_cancel};
    if (call->set->backends->upstream->stopping)
        reply_stopping(call);
    else if (span_is(call->method, "tasks/result"))
        await_task(call);
    else if (call->urgent || local_needs_no_slot(call) || span_is(call->method, "tasks/cancel"))
        start(call);
    else
        enqueue(call);
}

/* It is never freed at once, so that a callback may cancel the call that it was made for. */
void upstream_call_cancel(struct upstream_call *call)
{
    struct backend *backend = call->backend;
    struct rpc_client *rpc = &backend->conn.rpc;
    bool forwards = backend->set->upstream->config.forward_cancel;
    call->recipient = (struct recipient){.state = RECIPIENT_CANCELLED};
    if (forwards && backend->conn.state == CONNECTION_OPEN)
        rpc_client_cancel(rpc, &call->pending);
    server_requests_detach(backend, &call->recipient);
    subscriber_leave(&call->subscriber);
    call_end_input(call);

    /* On a shared stream it stays on record, since it may cause what the upstream says next. */
    if (forwards && call_may_run(call) && rpc_client_has_streams(rpc))
        rpc_client_end(rpc, &call->pending);
    call->state = REQUEST_ABANDONED;
    uint64_t running_ms = forwards ? CANCELLED_MS : UNCANCELLED_MS;
    call_schedule(call, call_may_run(call) ? running_ms : 0, upstream_call_free);
    pace_overdue(&call->ticket.timing, loop_now_ms());
    if (call_may_run(call))
        admission_overdue(&call->set->admission, &call->ticket, loop_now_ms());
    else
        admission_leave(&call->set->admission, &call->ticket, loop_now_ms());
}

void calls_stop(struct upstream_calls *calls)
{
    struct upstream_call *call;
    calls->admission.max_running = 0;
    LIST_FOREACH (call, &calls->all, entry) {
        if (call->input.state == INPUT_SUSPENDED)
            upstream_call_cancel(call);
        if (call->state == REQUEST_ABANDONED)
            call_schedule(call, 0, upstream_call_free);
        else if (call->state != REQUEST_REPLYING)
            reply_stopping(call);
    }
}

void calls_init(struct upstream_calls *calls, struct backends *backends)
{
    static const struct admission_hooks hooks = {on_start, on_refuse, on_drop};
    calls->backends = backends;
    calls->review = timer_new(review, calls);
    admission_init(&calls->admission, &hooks);
    calls->admission.is_per_pace = backends->upstream->config.processes == PROCESSES_PER_SESSION;

    /* At a URL each overdue call holds a descriptor. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    calls->admission.max_overdue = upstream_is_child(backends->upstream)
                                       ? CHILD_OVERDUE_MAX
                                       : MIN(URL_OVERDUE_MAX, files.rlim_cur / 8);
}

void calls_free(struct upstream_calls *calls)
{
    for (struct upstream_call *call = LIST_FIRST(&calls->all), *next; call != NULL; call = next) {
        next = LIST_NEXT(call, entry);
        upstream_call_free(call);
    }
    table_free(&calls->suspended);
    paging_free(&calls->paging);
    timer_free(calls->review);
}
