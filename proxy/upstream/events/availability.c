#include "proxy/upstream/events/upstream_events.h"

#include <stdio.h>
#include <sys/param.h>

#include "proxy/upstream/call/features.h"

enum { HEARTBEAT_MS = 3000, HEARTBEAT_WHILE_DOWN_MS = 1000, BRIEF_SESSIONS_MAX = 4 };

/* A bridge shows its list to anyone, so after a denied call only a call proves it usable. That
 * doubt ends after a while, since a proxy that is not ready may be sent no calls. */
enum { DENIALS_MAX = 3, DENIED_MS = 60 * 1000 };

enum { CHILD_TICK_MS = 1000, PING_AFTER_MS = 5000, PING_PATIENCE_MS = 2000 };

/* A silent child is killed after several times its longest call, but no sooner than this. A caller
 * that cancels may only have changed its mind, so that counts for less than a timeout, and for
 * little until a later call has been given up as well. */
enum {
    LONGEST_CALLS = 3,
    FROZEN_TIMED_OUT_MS = 15 * 1000,
    FROZEN_BLOCKING_MS = 60 * 1000,
    FROZEN_CANCELLED_MS = 5 * 60 * 1000,
};

static void become_usable(struct availability *availability)
{
    if (loop_now_ms() < availability->denied_until_ms)
        return;
    availability->usable = true;
    availability->problem[0] = '\0';
    const struct upstream_hooks *hooks = &availability->backends->upstream->hooks;
    hooks->on_usable(hooks->context, true);
}

/* The hook also runs if it has never been usable, since there is now a reason to show. */
static void become_unusable(struct availability *availability, const struct failure *failure)
{
    bool is_news = availability->usable || availability->problem[0] == '\0';
    log_at(is_news ? LEVEL_WARNING : LEVEL_DEBUG, "%s; trying again", failure->text);
    availability->usable = false;
    snprintf(availability->problem, sizeof availability->problem, "%s", failure->text);
    if (!is_news)
        return;
    if (availability->heartbeat.id == 0)
        timer_start(availability->timer, HEARTBEAT_WHILE_DOWN_MS);
    const struct upstream_hooks *hooks = &availability->backends->upstream->hooks;
    hooks->on_usable(hooks->context, false);
}

static void describe(struct availability *availability, const struct connection *conn)
{
    struct span description = conn->description->bytes, info = js_get(description, "serverInfo");
    if (info.n == 0)
        info = js_get(js_get(description, "_meta"), META_SERVER_INFO);
    struct buf scratch = {0};
    availability->name.n = 0;
    buf_add(&availability->name, js_text(js_get(info, "name"), &scratch));
    buf_string(&availability->name);
    snprintf(availability->version, sizeof availability->version, "%s",
             conn->dialect != DIALECT_REST ? conn->rpc.transport->version : "");
    availability->dialect = conn->dialect;
    buf_free(&scratch);
}

void availability_opened(struct availability *availability, const struct backend *backend)
{
    if (connection_is_forgetful(availability->backends->primary->conn))
        return;
    if (backend != availability->backends->primary) {
        availability_contact(availability, backend, NULL);
        return;
    }
    const struct connection *conn = backend->conn;
    bool is_another = conn->openings > 1 && availability->dialect != conn->dialect;
    describe(availability, conn);
    if (is_another && !upstream_is_child(conn->upstream)) {
        struct failure failure = failure_of(FAILURE_UNAVAILABLE, "the upstream has been replaced");
        struct backend *other;
        LIST_FOREACH (other, &availability->backends->all, entry)
            if (other->conn->dialect != conn->dialect)
                connection_reset(other->conn, &failure);
    }
    /* The hook reads the tool list again, which could use up one brief session after another. */
    if (!availability->usable || conn->brief_sessions < BRIEF_SESSIONS_MAX)
        become_usable(availability);
}

/* The primary backend has no forwarded headers, so an upstream that needs them refuses it. */
static bool wants_identity(const struct availability *availability, const struct failure *failure)
{
    return availability->backends->upstream->config.forward_header.count > 0 &&
           (failure->kind == FAILURE_DENIED || failure->http_status == 400);
}

static bool has_open_child(const struct backends *set)
{
    for (size_t i = 0; i < set->pool_size; i++)
        if (set->pool[i]->conn->state == CONNECTION_OPEN)
            return true;
    return false;
}

void availability_down(struct availability *availability, const struct backend *backend,
                       const struct failure *failure)
{
    if (backend->conn->openings > 0 &&
        (backend->kind == BACKEND_POOLED || backend_is_own_child(backend)) &&
        (availability->usable || availability->last_loss.at_ms == 0))
        incident_note(&availability->last_loss, span_of(failure->text));
    if (backend_is_own_child(backend) || backend->spare_of != NULL ||
        (backend->kind == BACKEND_POOLED && has_open_child(backend->set))) {
        log_warning("one of the children is down: %s", failure->text);
        return;
    }
    bool is_primary = backend->kind == BACKEND_POOLED;
    if (is_primary ? !wants_identity(availability, failure)
                   : failure->kind == FAILURE_UNREACHABLE) {
        become_unusable(availability, failure);
    } else if (is_primary && !availability->usable) {
        log_info("the upstream answers HTTP status %d without a client's forwarded headers",
                 failure->http_status);
        become_usable(availability);
    }
}

void availability_contact(struct availability *availability, const struct backend *backend,
                          const struct failure *failure)
{
    if (backend_is_own_child(backend) || backend->spare_of != NULL)
        return;
    if (failure != NULL) {
        become_unusable(availability, failure);
        return;
    }
    if (availability->dialect == DIALECT_UNKNOWN)
        describe(availability, backend->conn);
    if (!availability->usable) {
        connection_open(availability->backends->primary->conn);
        become_usable(availability);
    }
}

/* A 403 may be about one tool, so it counts only while no call works, or when several come. */
void availability_call_ended(struct availability *availability, const struct upstream_call *call,
                             const struct completion *completion)
{
    const struct backend *backend = call->backend;
    const struct failure *failure = completion->failure;
    if (failure == NULL && !call->reply.asked && !span_is(call->method, "tasks/result"))
        availability->longest_call_ms =
            MAX(availability->longest_call_ms, loop_now_ms() - call->queued.sent_ms);
    if (!call_runs_tool(call) || (failure == NULL && completion->reply.status >= 500))
        return;
    if (failure == NULL) {
        availability->has_served = true;
        availability->denials = 0;
        availability->denied_until_ms = 0;
        if (!availability->usable)
            availability_contact(availability, backend, NULL);
    } else if (failure->kind == FAILURE_DENIED && !wants_identity(availability, failure) &&
               (++availability->denials >= DENIALS_MAX || !availability->has_served ||
                failure->http_status == 401)) {
        availability->denied_until_ms = loop_now_ms() + DENIED_MS;
        become_unusable(availability, failure);
    }
}

static bool shows_an_outage(const struct failure *failure)
{
    return failure->kind == FAILURE_DENIED || failure->kind == FAILURE_UNAVAILABLE ||
           failure->http_status >= 500;
}

/* Another server at the same address refuses what the last one accepted. */
static bool shows_another_server(const struct connection *conn, const struct completion *completion)
{
    if (completion->failure != NULL)
        return completion->failure->http_status >= 400 && completion->failure->http_status <= 406;
    return completion->reply.kind == REPLY_ERROR && completion->reply.status < 429 &&
           (rpc_client_era(&conn->rpc) == ERA_MODERN || completion->reply.status == 400);
}

static void on_heartbeat(struct pending_request *pending, const struct completion *completion)
{
    struct availability *availability = CONTAINER_OF(pending, struct availability, heartbeat);
    struct connection *conn = availability->backends->primary->conn;
    if (conn->state != CONNECTION_OPEN)
        return;
    struct failure failure =
        completion->failure != NULL
            ? *completion->failure
            : failure_of(FAILURE_UNAVAILABLE,
                         "the upstream no longer speaks the protocol that it did");
    if (shows_another_server(conn, completion))
        connection_reset(conn, &failure);
    else if (ping_shows_lost_session(conn, completion))
        connection_renew_session(conn);
    else if (completion->failure != NULL && shows_an_outage(&failure))
        become_unusable(availability, &failure);
}

static void ping(struct rpc_client *rpc, struct pending_request *pending)
{
    struct span method = rpc_client_era(rpc) == ERA_MODERN ? SPAN("server/discover") : SPAN("ping");
    rpc_client_send(rpc, pending, &(struct outgoing){method, .repeatable = true});
}

/* For how long it has been silent, if it has not answered a ping either; else 0. */
static uint64_t frozen_ms(const struct backend *backend)
{
    const struct silence *silence = &backend->conn->rpc.silence;
    bool is_frozen = backend->conn->state == CONNECTION_OPEN && silence->pinged_ms != 0 &&
                     loop_now_ms() - silence->pinged_ms >= PING_PATIENCE_MS;
    return is_frozen ? loop_now_ms() - silence->since_ms : 0;
}

uint64_t availability_frozen_ms(const struct availability *availability)
{
    uint64_t longest_ms = 0;
    const struct backend *backend;
    LIST_FOREACH (backend, &availability->backends->all, entry)
        longest_ms = MAX(longest_ms, frozen_ms(backend));
    return longest_ms;
}

bool availability_is_frozen(const struct availability *availability)
{
    const struct backends *set = availability->backends;
    for (size_t i = 0; i < set->pool_size; i++)
        if (frozen_ms(set->pool[i]) == 0 || !set->pool[i]->conn->rpc.silence.has_given_up)
            return false;
    return true;
}

/* A server that blocks during a call looks frozen too, so it is left alone while a client waits for
 * a call that it got before the ping. */
static bool is_past_hope(const struct availability *availability, const struct backend *backend)
{
    const struct silence *silence = &backend->conn->rpc.silence;
    uint64_t least_ms = silence->has_timed_out        ? FROZEN_TIMED_OUT_MS
                        : silence->has_blocked_others ? FROZEN_BLOCKING_MS
                                                      : FROZEN_CANCELLED_MS;
    if (!silence->has_given_up ||
        frozen_ms(backend) < MAX(least_ms, LONGEST_CALLS * availability->longest_call_ms))
        return false;
    const struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (call_may_run(call) && call->pending.id < silence->ping_id && !call->urgent &&
            !call->recipient.has_left && !call->queued.is_given_up)
            return false;
    return true;
}

/* A ping tells a child that is at work on a slow call, or has dropped a cancelled one, from a child
 * that has stopped. */
static void watch_child(struct availability *availability, struct backend *backend)
{
    struct rpc_client *rpc = &backend->conn->rpc;
    const struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry) /* it may block right after an answer */
        if (rpc->silence.since_ms == 0 && call_may_run(call) && !call->recipient.has_left)
            rpc->silence.since_ms = loop_now_ms();
    if (backend->conn->state != CONNECTION_OPEN || rpc->silence.since_ms == 0)
        return;
    uint64_t silent_ms = loop_now_ms() - rpc->silence.since_ms;
    if (rpc->silence.pinged_ms == 0 && (silent_ms >= PING_AFTER_MS || rpc->silence.has_timed_out)) {
        ping(rpc, NULL);
        rpc->silence.pinged_ms = loop_now_ms();
        rpc->silence.ping_id = rpc->last_id;
    } else if (is_past_hope(availability, backend)) {
        /* It may have been at work after all, so the next one gets longer. */
        availability->longest_call_ms = MAX(availability->longest_call_ms, silent_ms / 2);
        struct failure failure =
            failure_of(FAILURE_UNAVAILABLE,
                       "the upstream answered nothing for %u s, not even a ping, and was killed",
                       (unsigned)(silent_ms / 1000));
        connection_reset(backend->conn, &failure);
    }
}

/* An open stream shows an outage by breaking. A late answer shows nothing: servers block. */
static void on_tick(void *context)
{
    struct availability *availability = context;
    struct backend *primary = availability->backends->primary;
    if (upstream_is_child(availability->backends->upstream)) {
        timer_start(availability->timer, CHILD_TICK_MS);
        struct backend *backend;
        LIST_FOREACH (backend, &availability->backends->all, entry)
            watch_child(availability, backend);
        return;
    }
    timer_start(availability->timer, availability->usable ? HEARTBEAT_MS : HEARTBEAT_WHILE_DOWN_MS);
    if (primary->conn->state == CONNECTION_OPEN && availability->heartbeat.id == 0 &&
        (!availability->usable || primary->subs.live == NULL))
        ping(&primary->conn->rpc, &availability->heartbeat);
}

void availability_init(struct availability *availability, struct backends *backends)
{
    *availability = (struct availability){backends, .heartbeat.on_end = on_heartbeat};
    availability->timer = timer_new(on_tick, availability);
    timer_start(availability->timer, HEARTBEAT_MS);
    buf_string(&availability->name);
}

void availability_free(struct availability *availability)
{
    timer_free(availability->timer);
    buf_free(&availability->name);
}
