#include "proxy/upstream/call_runner.h"

#include <inttypes.h>

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/input_bridge.h"
#include "proxy/upstream/local.h"

/* How long a cancelled call is taken to be running, if the upstream was told and if it was not. */
enum { CANCELLED_MS = 30 * 1000, UNCANCELLED_MS = 5 * 60 * 1000, ABANDONED_MAX = 256 };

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

static void send_call(struct upstream_call *call)
{
    struct connection *conn = &call->binding->conn;
    struct buf capabilities = {0}, params = {0};
    struct outgoing_request request = {call->method, call->params, call->input_schema};
    if (rpc_client_era(&conn->rpc) == ERA_MODERN)
        request.client = client_of(call, &capabilities);
    else if (severity_of(call->caller.log_level) != SEVERITY_NONE)
        binding_want_logs(call->binding, SEVERITY_ALL);
    if (call->input.retries > 0)
        request.params = input_retry_params(call, &params);
    call->state = REQUEST_SENT;
    rpc_client_send(&conn->rpc, &call->pending, &request);
    buf_free(&capabilities);
    buf_free(&params);
}

/* Sends the call as soon as its connection is open. */
static void call_proceed(struct upstream_call *call)
{
    struct connection *conn = &call->binding->conn;
    call->state = REQUEST_CONNECTING;
    connection_open(conn);
    if (conn->state == CONNECTION_OPEN && !local_serve(call))
        send_call(call);
    else if (conn->state == CONNECTION_DOWN && !local_survives_outage(call, conn->fault))
        call_reply_fault(call, conn->fault);
}

void calls_on_open(struct binding *binding)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &binding->calls, binding_entry)
        if (call->state == REQUEST_CONNECTING)
            call_proceed(call);
}

void calls_on_down(struct binding *binding, const struct fault *fault)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &binding->calls, binding_entry) {
        if (call->state == REQUEST_CONNECTING
                ? !local_survives_outage(call, fault)
                : call->state == REQUEST_SUBSCRIBING && call->subscriber.subs == NULL)
            call_reply_fault(call, fault);
    }
}

static void on_outcome(struct pending_request *pending, const struct outcome *outcome)
{
    struct upstream_call *call = pending->call;
    const struct fault *fault = outcome->fault;
    bool is_suspended = call->input.state == INPUT_SUSPENDED;
    call->input.asked |= outcome->needs_input;
    if (call->state == REQUEST_ABANDONED) {
        call_schedule(call, 0, upstream_call_free);
    } else if (fault != NULL && fault->kind == FAULT_FORGOTTEN && !call->resent && !is_suspended) {
        call->resent = true;
        call_proceed(call);
    } else if (fault != NULL) {
        call_reply_fault(call, fault);
    } else if (outcome->needs_input && call->caller.era == ERA_LEGACY) {
        input_retry_begin(call, outcome->reply.text);
    } else if (!local_rewrite(call, &outcome->reply)) {
        call_set_reply(call, &outcome->reply);
        if (!is_suspended) /* at once, so that it precedes whatever the upstream said next */
            upstream_call_finish(call);
    }
}

void upstream_call_start(struct ticket *ticket)
{
    call_proceed(CONTAINER_OF(ticket, struct upstream_call, ticket));
}

static void reply_stopping(struct upstream_call *call)
{
    struct fault fault = fault_of(FAULT_UNAVAILABLE, "the proxy is shutting down");
    if (call->state == REQUEST_LISTENING)
        call_reply_json(
            call, false,
            SPAN("{\"resultType\":\"complete\",\"_meta\":{\"" META_SUBSCRIPTION "\":0}}"));
    else
        call_reply_fault(call, &fault);
}

void upstream_call_submit(struct upstream_call *call)
{
    struct admission *admission = &call->set->admission;
    call->pending.on_end = on_outcome;
    call->input = (struct input_bridge){.resend = call_proceed, .give_up = upstream_call_cancel};
    if (call->set->bindings->upstream->stopping) {
        reply_stopping(call);
    } else if (call->urgent || local_needs_no_slot(call)) {
        call_proceed(call);
    } else if (!admission_enter(admission, &call->ticket)) {
        struct fault fault = fault_of(FAULT_UNAVAILABLE,
                                      "the upstream is busy: %" PRIu64 " calls are running "
                                      "(max_concurrent) and %" PRIu64 " are queued (max_queued)",
                                      admission->running, admission->queued);
        call_reply_fault(call, &fault);
    }
}

static void make_room_for_abandoned(struct binding *binding)
{
    struct upstream_call *oldest;
    TAILQ_FOREACH (oldest, &binding->calls, binding_entry) {
        if (oldest->state == REQUEST_ABANDONED && call_may_run(oldest)) {
            rpc_client_end(&binding->conn.rpc, &oldest->pending);
            call_schedule(oldest, 0, upstream_call_free);
            return;
        }
    }
}

/* It is never freed at once, so that a callback may cancel the call that it was made for. */
void upstream_call_cancel(struct upstream_call *call)
{
    struct binding *binding = call->binding;
    struct rpc_client *rpc = &binding->conn.rpc;
    bool forwards = binding->set->upstream->config.forward_cancel;
    call->recipient = (struct recipient){.state = RECIPIENT_CANCELLED};
    if (forwards && binding->conn.state == CONNECTION_OPEN)
        rpc_client_cancel(rpc, &call->pending);
    server_requests_detach(binding, &call->recipient);
    subscriber_leave(&call->subscriber);
    call_end_input(call);

    /* On a shared stream it stays on record, since it may cause what the upstream says next. */
    if (forwards && call_may_run(call) && rpc_client_has_streams(rpc))
        rpc_client_end(rpc, &call->pending);
    if (call_may_run(call) && binding->abandoned >= ABANDONED_MAX)
        make_room_for_abandoned(binding);
    binding->abandoned++;
    call->state = REQUEST_ABANDONED;
    uint64_t running_ms = forwards ? CANCELLED_MS : UNCANCELLED_MS;
    call_schedule(call, call_may_run(call) ? running_ms : 0, upstream_call_free);
    admission_leave(&call->set->admission, &call->ticket);
}

void calls_stop(struct calls *calls)
{
    struct upstream_call *call;
    admission_set_limits(&calls->admission, 0, 0);
    LIST_FOREACH (call, &calls->all, entry) {
        if (call->input.state == INPUT_SUSPENDED)
            upstream_call_cancel(call);
        if (call->state == REQUEST_ABANDONED)
            call_schedule(call, 0, upstream_call_free);
        else if (call->state != REQUEST_REPLYING)
            reply_stopping(call);
    }
}
