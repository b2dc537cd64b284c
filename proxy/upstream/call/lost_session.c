/*
 * Sends a call again when the upstream has lost its session. The transports know the usual ways of
 * saying so. After any other error that may mean it, a ping decides: a tool can fail in any words,
 * but a ping fails only if something is wrong with the session or the server.
 */
#include "proxy/upstream/call/features.h"

enum {
    PING_WITHIN_MS = 3000, /* after that the caller gets the error as it came */

    /* A bare 500 may be the server's own trouble, which its sessions outlast. */
    FAILING_MS = 10 * 1000,
};

static bool has_session(const struct connection *conn)
{
    return !upstream_is_child(conn->upstream) && connection_speaks(conn, ERA_LEGACY);
}

static int status_in(const struct completion *completion)
{
    return completion->failure != NULL ? completion->failure->http_status
                                       : completion->reply.status;
}

static bool is_forgotten(const struct completion *completion)
{
    return completion->failure != NULL && completion->failure->kind == FAILURE_FORGOTTEN;
}

/* Some servers have no word for it, and only turn the request away unread as invalid. */
static bool speaks_of_session(const struct completion *completion)
{
    if (completion->failure != NULL)
        return names_session(span_of(completion->failure->excerpt));
    struct span error = completion->reply.kind == REPLY_ERROR ? completion->reply.text : SPAN_NONE;
    return names_session(error) ||
           (completion->lacks_id && rpc_error_code(error) == RPC_INVALID_REQUEST);
}

/* The statuses left out have a plain meaning of their own, or come from a gateway. */
static bool may_mean_lost_session(const struct completion *completion)
{
    int status = status_in(completion);
    return speaks_of_session(completion) ||
           (status >= 400 && status <= 500 && status != 401 && status != 403 && status != 408 &&
            status != 413 && status != 429);
}

bool ping_shows_lost_session(struct connection *conn, const struct completion *completion)
{
    if (!has_session(conn) || !may_mean_lost_session(completion) ||
        rpc_error_code(completion->reply.text) == RPC_UNKNOWN_METHOD) {
        conn->failing_since_ms = 0;
        return false;
    }
    if (conn->failing_since_ms == 0)
        conn->failing_since_ms = loop_now_ms();
    return status_in(completion) != 500 || speaks_of_session(completion) ||
           loop_now_ms() - conn->failing_since_ms >= FAILING_MS;
}

static void on_ping(struct pending_request *ping, const struct completion *completion)
{
    struct upstream_call *call = CONTAINER_OF(ping, struct upstream_call, ping);
    struct connection *conn = call->backend->conn;
    bool is_current = conn->state == CONNECTION_OPEN && conn->openings == call->pinged_opening;
    bool is_lost =
        is_forgotten(completion) || (is_current ? ping_shows_lost_session(conn, completion)
                                                : may_mean_lost_session(completion));
    if (is_lost && is_current)
        connection_renew_session(conn);
    if (call->state != CALL_CHECKING)
        return;
    bool was_unread =
        call->reply.status < 500 && (is_forgotten(completion) || speaks_of_session(completion));
    if (is_lost)
        upstream_call_resend(call, !was_unread);
    else
        upstream_call_reply_as_is(call);
}

static void stop_checking(struct upstream_call *call)
{
    if (call->state == CALL_CHECKING)
        upstream_call_reply_as_is(call);
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    struct connection *conn = call->backend->conn;
    if (completion->reply.kind == REPLY_RESULT)
        conn->failing_since_ms = 0;
    if (call->state != CALL_SENT)
        return;
    if (is_forgotten(completion)) {
        upstream_call_resend(call, completion->failure->may_have_run);
    } else if (!call->resent && has_session(conn) && may_mean_lost_session(completion)) {
        upstream_call_wait(call, CALL_CHECKING);
        upstream_call_schedule(call, PING_WITHIN_MS, stop_checking);
        call->ping.on_end = on_ping;
        call->pinged_opening = conn->openings;
        rpc_client_send(&conn->rpc, &call->ping,
                        &(struct outgoing){SPAN("ping"), .repeatable = true});
    }
}

static void on_end(struct upstream_call *call)
{
    rpc_client_end(&call->backend->conn->rpc, &call->ping);
}

const struct call_feature lost_session_feature = {.on_completion = on_completion, .on_end = on_end};
