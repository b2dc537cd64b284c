#include "proxy/upstream/connection/connection.h"

#include <stdio.h>
#include <sys/param.h>

#include "proxy/upstream/connection/dialect.h"

enum {
    CHILD_BACKOFF_MAX_MS = 10 * 1000,
    HTTP_BACKOFF_MAX_MS = 5 * 1000,
    BRIEF_SESSION_MS = 5 * 1000
};

static void set_fault(struct connection *conn, const struct fault *fault)
{
    struct fault *old = conn->fault;
    conn->fault = fault_copy(fault);
    free(old);
}

static void drop_transport(struct connection *conn)
{
    handshake_stop(conn->handshake);
    if (conn->rpc.transport != NULL)
        conn->rpc.transport->type->close(conn->rpc.transport);
    conn->rpc.transport = NULL;
    inbox_clear(&conn->inbox);
}

/* Their owners may reconnect and send new requests, so only those up to `last_id` fail. */
static void end_pending(struct connection *conn, uint64_t last_id, const struct fault *fault)
{
    struct pending_request *pending;
    while ((pending = TAILQ_FIRST(&conn->rpc.pending)) != NULL && pending->id <= last_id)
        pending_fail(rpc_client_take(&conn->rpc, pending->id, false), fault);
}

static void fail_pending(struct connection *conn, uint64_t last_id, const struct fault *fault)
{
    struct fault loss = fault_of(FAULT_UNAVAILABLE, "%s", fault->text); /* they may have run */
    end_pending(conn, last_id, &loss);
}

static void go_down(struct connection *conn, struct fault fault)
{
    uint64_t last_id = conn->rpc.last_id;
    drop_transport(conn);
    conn->state = CONNECTION_DOWN;
    conn->has_failed = true;
    set_fault(conn, &fault);
    uint64_t max_ms =
        upstream_is_child(conn->upstream) ? CHILD_BACKOFF_MAX_MS : HTTP_BACKOFF_MAX_MS;
    uint64_t backoff_ms = backoff_failed(&conn->backoff, max_ms);
    timer_start(conn->retry, MAX(backoff_ms, fault.reconnect_ms));
    conn->hooks->on_down(conn->context, &fault);
    fail_pending(conn, last_id, &fault);
}

static void start_handshake(struct connection *conn)
{
    enum dialect dialect = conn->dialect, known = conn->upstream->known[ERA_MODERN];
    handshake_start(conn->handshake, dialect, dialect == DIALECT_HTTP_MODERN && known != dialect);
}

static void try_next_dialect(struct connection *conn)
{
    conn->dialect = dialect_next(conn->upstream, conn->params.preferred, conn->tried);
    conn->tried |= 1U << conn->dialect;
    struct fault fault;
    conn->rpc.transport = dialects[conn->dialect].transport->open(
        conn->upstream, conn->params.identity, &conn->inbox, &fault);
    if (conn->rpc.transport != NULL) {
        start_handshake(conn);
    } else {
        set_fault(conn, &fault);
        inbox_add_closed(&conn->inbox, fault);
    }
}

static void begin_opening(struct connection *conn)
{
    conn->state = CONNECTION_OPENING;
    conn->tried = 0;
    set_fault(conn, NULL);
    timer_stop(conn->retry);
}

/* Nobody can tell which dialect was meant, so the fault lists what became of each. */
static struct fault with_earlier_faults(const struct connection *conn, const struct fault *fault)
{
    const char *name = dialects[conn->dialect].name;
    if (conn->fault == NULL) {
        struct fault first = fault_of(fault->kind, "%s: %s", name, fault->text);
        first.http_status = fault->http_status;
        return first;
    }
    struct fault all = *conn->fault;
    size_t used = strlen(all.text);
    snprintf(all.text + used, sizeof all.text - used, "; %s: %.200s", name, fault->text);
    return all;
}

static void on_dialect_failed(struct connection *conn, const struct fault *fault)
{
    if (!dialect_may_be_at_fault(conn->upstream, fault)) {
        go_down(conn, *fault);
        return;
    }
    struct fault all =
        upstream_is_child(conn->upstream) ? *fault : with_earlier_faults(conn, fault);
    if (dialect_next(conn->upstream, conn->params.preferred, conn->tried) == DIALECT_UNKNOWN) {
        go_down(conn, all);
        return;
    }
    log_debug("opening with %s: %s", dialects[conn->dialect].name, fault->text);
    uint64_t last_id = conn->rpc.last_id;
    set_fault(conn, &all);
    drop_transport(conn);
    try_next_dialect(conn);
    fail_pending(conn, last_id, fault);
}

static void on_handshake(struct rpc_client *rpc, struct blob *description,
                         const struct fault *fault)
{
    struct connection *conn = CONTAINER_OF(rpc, struct connection, rpc);
    if (description == NULL) {
        on_dialect_failed(conn, fault);
        return;
    }
    blob_unref(conn->description);
    conn->description = description;
    conn->state = CONNECTION_OPEN;
    conn->openings++;
    conn->has_answered = false;
    set_fault(conn, NULL);
    backoff_worked(&conn->backoff);
    dialect_remember(conn->upstream, conn->params.preferred, conn->dialect,
                     rpc_client_era(&conn->rpc));
    conn->hooks->on_open(conn->context);
}

/* `rejected` fails once the connection is opening, so that its owner can wait to send it again.
 * Other requests with streams of their own are left alone: some may be running. */
static void renew_session(struct connection *conn, struct pending_request *rejected,
                          const struct fault *fault)
{
    log_debug("the upstream has forgotten a session; making a new one");
    uint64_t last_lost = rpc_client_has_streams(&conn->rpc) ? 0 : conn->rpc.last_id;
    begin_opening(conn);
    if (rpc_client_has_streams(&conn->rpc)) {
        conn->tried = 1U << conn->dialect;
        start_handshake(conn);
    } else {
        drop_transport(conn);
        try_next_dialect(conn);
    }
    pending_fail(rejected, fault);
    fail_pending(conn, last_lost, fault);
}

static void on_session_lost(struct connection *conn, uint64_t id, const struct fault *fault)
{
    bool was_brief = loop_now_ms() - conn->backoff.up_since_ms < BRIEF_SESSION_MS;
    conn->brief_sessions = was_brief ? conn->brief_sessions + 1 : 0;
    conn->useless_sessions += was_brief && !conn->has_answered;
    if (connection_is_forgetful(conn))
        go_down(conn,
                fault_of(FAULT_FORGOTTEN,
                         "the upstream has forgotten the session each time that one was opened; if "
                         "it is several servers, each session has to stay with one of them"));
    else
        renew_session(conn, rpc_client_take(&conn->rpc, id, false), fault);
}

static void on_request_ended(struct connection *conn, uint64_t id, const struct fault *fault)
{
    if (conn->state == CONNECTION_OPEN && fault->kind == FAULT_UNREACHABLE)
        conn->hooks->on_contact(conn->context, fault);
    if (conn->state == CONNECTION_OPEN && fault->ends_session)
        on_session_lost(conn, id, fault);
    else
        pending_fail(rpc_client_take(&conn->rpc, id, false), fault);
}

static void note_contact(struct connection *conn, const struct arrival *arrival)
{
    if (arrival->message.kind == RPC_RESPONSE) {
        conn->has_answered = true;
        conn->useless_sessions = 0;
    }
    if (!connection_is_forgetful(conn))
        conn->hooks->on_contact(conn->context, NULL);
}

static void on_arrival(void *context, const struct arrival *arrival)
{
    struct connection *conn = context;
    switch (arrival->kind) {
    case ARRIVED_MESSAGE:
    case ARRIVED_BODY:
        if (conn->state == CONNECTION_OPEN && arrival->status < 500)
            note_contact(conn, arrival);
        if (conn->rpc.transport != NULL && !rpc_client_receive(&conn->rpc, arrival))
            throttle_log(&conn->upstream->stray_errors, arrival->message.error,
                         arrival->message.error.n);
        break;
    case ARRIVED_NOISE:
        throttle_log(&conn->upstream->noise, arrival->text->bytes, arrival->text->bytes.n);
        rpc_client_fail_garbled(&conn->rpc, arrival);
        break;
    case ARRIVED_END:
        on_request_ended(conn, arrival->request, arrival->fault);
        break;
    case ARRIVED_CLOSED:
        if (conn->state == CONNECTION_OPENING)
            on_dialect_failed(conn, arrival->fault);
        else
            go_down(conn, *arrival->fault);
        break;
    }
}

static void on_backoff_over(void *context)
{
    struct connection *conn = context;
    conn->state = CONNECTION_IDLE;
    if (conn->stays_open)
        connection_open(conn);
}

void connection_init(struct connection *conn, struct upstream_context *upstream,
                     const struct handshake_params *params, const struct connection_hooks *hooks,
                     void *context)
{
    *conn = (struct connection){
        .upstream = upstream, .params = *params, .hooks = hooks, .context = context};
    conn->rpc = (struct rpc_client){NULL, hooks->on_message, context};
    TAILQ_INIT(&conn->rpc.pending);
    inbox_init(&conn->inbox, on_arrival, conn);
    conn->handshake = handshake_new(&conn->rpc, &conn->params, on_handshake);
    conn->retry = timer_new(on_backoff_over, conn);
}

void connection_open(struct connection *conn)
{
    conn->is_asleep = false;
    if (conn->state == CONNECTION_IDLE ||
        (conn->state == CONNECTION_DOWN && !upstream_is_child(conn->upstream))) {
        begin_opening(conn);
        try_next_dialect(conn);
    }
}

void connection_keep_open(struct connection *conn, bool stays_open)
{
    conn->stays_open = stays_open;
    if (stays_open && !conn->is_asleep && conn->state == CONNECTION_IDLE)
        connection_open(conn);
}

void connection_reset(struct connection *conn, const struct fault *fault)
{
    if (conn->state == CONNECTION_OPEN) {
        go_down(conn, *fault);
    } else if (conn->state == CONNECTION_OPENING) {
        uint64_t last_id = conn->rpc.last_id;
        drop_transport(conn);
        begin_opening(conn);
        try_next_dialect(conn);
        fail_pending(conn, last_id, fault);
    }
}

static void drop_gently(struct connection *conn)
{
    if (conn->rpc.transport != NULL)
        conn->rpc.transport->closes_gently = true;
    drop_transport(conn);
    timer_stop(conn->retry);
}

void connection_sleep(struct connection *conn)
{
    if (conn->state == CONNECTION_CLOSED)
        return;
    struct fault fault = fault_of(FAULT_UNAVAILABLE, "the upstream was stopped, since it was idle");
    drop_gently(conn);
    conn->state = CONNECTION_IDLE;
    conn->is_asleep = true;
    fail_pending(conn, conn->rpc.last_id, &fault);
}

bool connection_declare(struct connection *conn, struct span capabilities, bool is_news)
{
    bool was_told =
        connection_speaks(conn, ERA_LEGACY) ||
        (conn->state == CONNECTION_OPENING && handshake_has_initialized(conn->handshake));
    conn->params.client.capabilities = capabilities;
    if (!was_told || !is_news)
        return false;
    log_debug("starting the child again, to tell it the client's capabilities");
    struct fault fault = fault_forgotten(false);
    uint64_t last_id = conn->rpc.last_id;
    drop_gently(conn);
    begin_opening(conn);
    try_next_dialect(conn);
    end_pending(conn, last_id, &fault);
    return true;
}

void connection_close(struct connection *conn)
{
    drop_gently(conn);
    while (!TAILQ_EMPTY(&conn->rpc.pending))
        rpc_client_end(&conn->rpc, TAILQ_FIRST(&conn->rpc.pending));
    conn->state = CONNECTION_CLOSED;
}

void connection_free(struct connection *conn)
{
    connection_close(conn);
    handshake_free(conn->handshake);
    inbox_free(&conn->inbox);
    timer_free(conn->retry);
    table_free(&conn->rpc.ids);
    blob_unref(conn->description);
    free(conn->fault);
}
