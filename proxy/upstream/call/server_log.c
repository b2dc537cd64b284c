/*
 * What a server logs does not say which call it is about, so a line is put down to every call that
 * runs while it is written. That tells which answers are suspect, and which lines are about polls.
 */
#include "proxy/upstream/call/features.h"
#include "proxy/upstream/session/capabilities.h"

enum { LAST_WORDS_MS = 250 }; /* a server may log about a poll after it has answered */

static bool is_poll(const struct upstream_call *call)
{
    return call->urgent && call_runs_tool(call);
}

static bool runs_beside(const struct upstream_call *call, bool counts_ours)
{
    const struct upstream_call *other;
    TAILQ_FOREACH (other, &call->backend->calls, backend_entry)
        if (other != call && call_may_run(other) && (counts_ours || !other->urgent))
            return true;
    return false;
}

/* The log and the responses come on different pipes, so the log is read before it is judged. */
static uint64_t count_suspect_lines(struct transport *transport)
{
    if (transport->type->read_log != NULL)
        transport->type->read_log(transport);
    return transport->suspect_lines;
}

static void before_send(struct upstream_call *call, struct outgoing *request, struct buf *scratch)
{
    (void)scratch;
    struct connection *conn = call->backend->conn;
    struct transport *transport = conn->rpc.transport;
    bool is_searched = conn->upstream->suspect_log.count > 0;
    if (is_searched || is_poll(call))
        call->suspect_lines = count_suspect_lines(transport);
    if (is_searched) {
        call->calls_sent = ++conn->calls_sent;
        call->reply.overlapped |= runs_beside(call, true);
    }
    if (!call->urgent)
        transport->quiet_until_ms = 0;
    else if (is_poll(call) && !runs_beside(call, false))
        transport->quiet_until_ms = UINT64_MAX;

    /* A modern server logs only for a request that asks, and a legacy one for all or for none. */
    if (transport->era == ERA_MODERN && is_searched)
        request->client.log_level = severity_name(SEVERITY_ALL);
    else if (transport->era == ERA_LEGACY && severity_of(call->caller.log_level) != SEVERITY_NONE)
        backend_want_logs(call->backend, SEVERITY_ALL);
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    struct connection *conn = call->backend->conn;
    if (conn->upstream->suspect_log.count == 0 || completion->failure != NULL)
        return;
    call->reply.logged_trouble |= count_suspect_lines(conn->rpc.transport) != call->suspect_lines;
    call->reply.overlapped |= conn->calls_sent != call->calls_sent;
}

static void on_end(struct upstream_call *call)
{
    struct transport *transport = call->backend->conn->rpc.transport;
    if (transport != NULL && transport->quiet_until_ms == UINT64_MAX && !runs_beside(call, true))
        transport->quiet_until_ms = loop_now_ms() + LAST_WORDS_MS;
}

const struct call_feature server_log_feature = {
    .before_send = before_send, .on_completion = on_completion, .on_end = on_end};
