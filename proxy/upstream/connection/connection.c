#include "proxy/upstream/connection/connection.h"

#include <sodium.h>
#include <stdio.h>
#include <sys/param.h>

#include "proxy/upstream/connection/dialect.h"

enum {
    CHILD_BACKOFF_MAX_MS = 10 * 1000,
    HTTP_BACKOFF_MAX_MS = 5 * 1000,
    BRIEF_SESSION_MS = 5 * 1000
};

/* The upstream knows nothing of an earlier opening. */
static void enter(struct connection *conn, enum connection_state state)
{
    if (conn->state == CONNECTION_OPEN) {
        randombytes_buf(&conn->state_id, sizeof conn->state_id);
        conn->has_written = false;
        conn->tasks_until_ms = conn->failing_since_ms = 0;
        conn->rpc.silence = (struct silence){0};
    }
    conn->state = state;
}

static void set_failure(struct connection *conn, const struct failure *failure)
{
    struct failure *old = conn->failure;
    conn->failure = failure_copy(failure);
    free(old);
}

static void drop_transport(struct connection *conn)
{
    handshake_stop(&conn->handshake);
    if (conn->rpc.transport != NULL)
        conn->rpc.transport->type->close(conn->rpc.transport);
    conn->rpc.transport = NULL;
    inbox_clear(&conn->inbox);
}

/* Their owners may reconnect and send new requests, so only those up to `last_id` fail. */
static void end_pending(struct connection *conn, uint64_t last_id, const struct failure *failure)
{
    struct pending_request *pending;
    while ((pending = TAILQ_FIRST(&conn->rpc.pending)) != NULL && pending->id <= last_id)
        pending_fail(rpc_client_take(&conn->rpc, pending->id, false), failure);
}

static void fail_pending(struct connection *conn, uint64_t last_id, const struct failure *failure)
{
    struct failure loss =
        failure_of(FAILURE_UNAVAILABLE, "%s", failure->text); /* they may have run */
    end_pending(conn, last_id, &loss);
}

static void go_down(struct connection *conn, struct failure failure)
{
    uint64_t last_id = conn->rpc.last_id;
    drop_transport(conn);
    enter(conn, CONNECTION_DOWN);
    conn->has_failed = true;
    set_failure(conn, &failure);
    uint64_t max_ms =
        upstream_is_child(conn->upstream) ? CHILD_BACKOFF_MAX_MS : HTTP_BACKOFF_MAX_MS;
    uint64_t backoff_ms = backoff_failed(&conn->backoff, max_ms);
    timer_start(conn->retry, MAX(backoff_ms, failure.reconnect_ms));
    conn->hooks->on_down(conn->rpc.context, &failure);
    fail_pending(conn, last_id, &failure);
}

static void start_handshake(struct connection *conn)
{
    enum dialect dialect = conn->dialect, known = conn->upstream->known[ERA_MODERN];
    handshake_start(&conn->handshake, dialect, dialect == DIALECT_HTTP_MODERN && known != dialect);
}

static void try_next_dialect(struct connection *conn)
{
    conn->dialect = dialect_next(conn->upstream, conn->params.preferred, conn->tried);
    conn->tried |= 1U << conn->dialect;
    conn->restarts_asked = conn->upstream->restarts_asked;
    struct failure failure;
    conn->rpc.transport = dialects[conn->dialect].transport->open(
        conn->upstream, conn->params.identity, &conn->inbox, &failure);
    if (conn->rpc.transport != NULL) {
        start_handshake(conn);
    } else {
        set_failure(conn, &failure);
        inbox_add_closed(&conn->inbox, failure);
    }
}

static void begin_opening(struct connection *conn)
{
    enter(conn, CONNECTION_OPENING);
    conn->tried = 0;
    set_failure(conn, NULL);
    timer_stop(conn->retry);
}

/* Nobody can tell which dialect was meant, so the failure lists what became of each. */
static struct failure with_earlier_failures(const struct connection *conn,
                                            const struct failure *failure)
{
    const char *name = dialects[conn->dialect].name;
    if (conn->failure == NULL) {
        struct failure first = failure_of(failure->kind, "%s: %s", name, failure->text);
        first.http_status = failure->http_status;
        return first;
    }
    struct failure all = *conn->failure;
    size_t used = strlen(all.text);
    snprintf(all.text + used, sizeof all.text - used, "; %s: %.200s", name, failure->text);
    return all;
}

static void on_dialect_failed(struct connection *conn, const struct failure *failure)
{
    if (!dialect_may_be_wrong(conn->upstream, failure)) {
        go_down(conn, *failure);
        return;
    }
    struct failure all =
        upstream_is_child(conn->upstream) ? *failure : with_earlier_failures(conn, failure);
    if (dialect_next(conn->upstream, conn->params.preferred, conn->tried) == DIALECT_UNKNOWN) {
        go_down(conn, all);
        return;
    }
    log_debug("opening with %s: %s", dialects[conn->dialect].name, failure->text);
    uint64_t last_id = conn->rpc.last_id;
    set_failure(conn, &all);
    drop_transport(conn);
    try_next_dialect(conn);
    fail_pending(conn, last_id, failure);
}

static void on_handshake(struct rpc_client *rpc, struct blob *description,
                         const struct failure *failure)
{
    struct connection *conn = CONTAINER_OF(rpc, struct connection, rpc);
    if (description == NULL) {
        on_dialect_failed(conn, failure);
        return;
    }
    blob_unref(conn->description);
    conn->description = description;
    enter(conn, CONNECTION_OPEN);
    conn->openings++;
    conn->has_answered = false;
    set_failure(conn, NULL);
    backoff_worked(&conn->backoff);
    dialect_remember(conn->upstream, conn->params.preferred, conn->dialect,
                     rpc_client_era(&conn->rpc));
    conn->hooks->on_open(conn->rpc.context);
}

/* `rejected` fails once the connection is opening, so that its owner can wait to send it again.
 * Other requests with streams of their own are left alone: some may be running. */
static void renew_session(struct connection *conn, struct pending_request *rejected,
                          const struct failure *failure)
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
    pending_fail(rejected, failure);
    struct failure lost = *failure;
    lost.may_have_run = true;
    end_pending(conn, last_lost, &lost);
}

static void on_session_lost(struct connection *conn, uint64_t id, const struct failure *failure)
{
    bool was_brief = loop_now_ms() - conn->backoff.up_since_ms < BRIEF_SESSION_MS;
    conn->brief_sessions = was_brief ? conn->brief_sessions + 1 : 0;
    conn->useless_sessions += was_brief && !conn->has_answered;
    if (connection_is_forgetful(conn))
        go_down(
            conn,
            failure_of(FAILURE_FORGOTTEN,
                       "the upstream has forgotten the session each time that one was opened; if "
                       "it is several servers, each session has to stay with one of them"));
    else
        renew_session(conn, rpc_client_take(&conn->rpc, id, false), failure);
}

void connection_renew_session(struct connection *conn)
{
    struct failure failure = failure_forgotten(true);
    on_session_lost(conn, 0, &failure);
}

static void on_request_ended(struct connection *conn, uint64_t id, const struct failure *failure)
{
    if (conn->state == CONNECTION_OPEN && failure->kind == FAILURE_UNREACHABLE)
        conn->hooks->on_contact(conn->rpc.context, failure);
    if (conn->state == CONNECTION_OPEN && failure->ends_session)
        on_session_lost(conn, id, failure);
    else
        pending_fail(rpc_client_take(&conn->rpc, id, false), failure);
}

static void note_contact(struct connection *conn, const struct arrival *arrival)
{
    if (arrival->message.result.n > 0) {
        conn->has_answered = true;
        conn->useless_sessions = 0;
    }
    if (!connection_is_forgetful(conn))
        conn->hooks->on_contact(conn->rpc.context, NULL);
}

/* A pattern may be meant for the text of a log message, or for its level. */
static void search_log_message(struct connection *conn, const struct rpc_message *message)
{
    if (conn->upstream->suspect_log.count == 0 || conn->rpc.transport == NULL ||
        !js_is(message->method, "notifications/message"))
        return;
    struct buf scratch = {0};
    transport_search_line(conn->rpc.transport, conn->upstream, message->params);
    for (struct span text = js_text(js_get(message->params, "data"), &scratch); text.n > 0;)
        transport_search_line(conn->rpc.transport, conn->upstream, span_cut(&text, '\n'));
    buf_free(&scratch);
}

static void on_arrival(void *context, const struct arrival *arrival)
{
    struct connection *conn = context;
    switch (arrival->kind) {
    case ARRIVED_MESSAGE:
    case ARRIVED_BODY:
        search_log_message(conn, &arrival->message);
        if (conn->state == CONNECTION_OPEN && arrival->status < 500)
            note_contact(conn, arrival);
        if (conn->rpc.transport != NULL && !rpc_client_receive(&conn->rpc, arrival))
            throttle_log(&conn->upstream->stray_errors, arrival->message.error,
                         arrival->message.error.n);
        break;
    case ARRIVED_NOISE:
        if (conn->rpc.transport != NULL)
            transport_search_line(conn->rpc.transport, conn->upstream, arrival->text->bytes);
        transport_log_line(conn->rpc.transport, &conn->upstream->noise, arrival->text->bytes,
                           arrival->text->bytes.n);
        rpc_client_fail_garbled(&conn->rpc, arrival);
        break;
    case ARRIVED_END:
        on_request_ended(conn, arrival->request, arrival->failure);
        break;
    case ARRIVED_CLOSED:
        if (conn->state == CONNECTION_OPENING)
            on_dialect_failed(conn, arrival->failure);
        else
            go_down(conn, *arrival->failure);
        break;
    }
}

static void on_backoff_over(void *context)
{
    struct connection *conn = context;
    enter(conn, CONNECTION_IDLE);
    if (conn->stays_open)
        connection_open(conn);
}

struct connection *connection_new(struct upstream_context *upstream,
                                  const struct handshake_params *params,
                                  const struct connection_hooks *hooks, void *context)
{
    struct connection *conn = xmalloc(sizeof *conn);
    *conn = (struct connection){upstream, *params, hooks, ++upstream->last_connection};
    struct caller client = {.headers = params->identity,
                            .capabilities = params->client.capabilities,
                            .info = params->client.info};
    caller_copy(&conn->bytes, &client, (struct span *[]){&conn->params.version}, 1);
    conn->params.identity = client.headers;
    conn->params.client = (struct client_meta){client.capabilities, client.info};
    randombytes_buf(&conn->state_id, sizeof conn->state_id);
    conn->rpc = (struct rpc_client){NULL, hooks->on_message, context};
    TAILQ_INIT(&conn->rpc.pending);
    inbox_init(&conn->inbox, on_arrival, conn);
    handshake_init(&conn->handshake, &conn->rpc, &conn->params, on_handshake);
    conn->retry = timer_new(on_backoff_over, conn);
    return conn;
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

void connection_reset(struct connection *conn, const struct failure *failure)
{
    if (conn->state == CONNECTION_OPEN) {
        go_down(conn, *failure);
    } else if (conn->state == CONNECTION_OPENING) {
        uint64_t last_id = conn->rpc.last_id;
        drop_transport(conn);
        begin_opening(conn);
        try_next_dialect(conn);
        fail_pending(conn, last_id, failure);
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
    struct failure failure =
        failure_of(FAILURE_UNAVAILABLE, "the upstream was stopped, since it was idle");
    drop_gently(conn);
    enter(conn, CONNECTION_IDLE);
    conn->is_asleep = true;
    fail_pending(conn, conn->rpc.last_id, &failure);
}

bool connection_declare(struct connection *conn, struct span capabilities, bool is_news)
{
    bool was_told = connection_speaks(conn, ERA_LEGACY) ||
                    (conn->state == CONNECTION_OPENING && conn->handshake.sent[ERA_LEGACY]);
    conn->declared.n = 0;
    buf_add(&conn->declared, capabilities);
    conn->params.client.capabilities = buf_span(&conn->declared);
    if (!was_told || !is_news)
        return false;
    log_debug("starting the child again, to tell it the client's capabilities");
    struct failure failure = failure_forgotten(false);
    uint64_t last_id = conn->rpc.last_id;
    drop_gently(conn);
    begin_opening(conn);
    try_next_dialect(conn);
    end_pending(conn, last_id, &failure);
    return true;
}

void connection_close(struct connection *conn)
{
    drop_gently(conn);
    while (!TAILQ_EMPTY(&conn->rpc.pending))
        rpc_client_end(&conn->rpc, TAILQ_FIRST(&conn->rpc.pending));
    enter(conn, CONNECTION_CLOSED);
}

void connection_free(struct connection *conn)
{
    connection_close(conn);
    timer_free(conn->handshake.timer);
    inbox_free(&conn->inbox);
    timer_free(conn->retry);
    table_free(&conn->rpc.ids);
    blob_unref(conn->description);
    free(conn->failure);
    buf_free(&conn->bytes);
    buf_free(&conn->declared);
    free(conn);
}
