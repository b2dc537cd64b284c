#include "proxy/upstream/health.h"

#include <stdio.h>
#include <sys/param.h>

enum { HEARTBEAT_MS = 3000, HEARTBEAT_WHILE_DOWN_MS = 1000, BRIEF_SESSIONS_MAX = 4 };

/* A bridge shows its list to anyone, so after a denied call only a call proves it usable. That
 * doubt ends after a while, since a proxy that is not ready may be sent no calls. */
enum { DENIALS_MAX = 3, DENIED_MS = 60 * 1000 };

enum { PING_AFTER_MS = 5000, PING_PATIENCE_MS = 2000 };

static void become_usable(struct health *health)
{
    if (loop_now_ms() < health->denied_until_ms)
        return;
    health->usable = true;
    health->problem[0] = '\0';
    const struct upstream_hooks *hooks = &health->bindings->upstream->hooks;
    hooks->on_health(hooks->context, true);
}

/* The hook also runs if it has never been usable, since there is now a reason to show. */
static void become_unusable(struct health *health, const struct fault *fault)
{
    bool is_news = health->usable || health->problem[0] == '\0';
    log_at(is_news ? LEVEL_WARNING : LEVEL_DEBUG, "%s; trying again", fault->text);
    health->usable = false;
    snprintf(health->problem, sizeof health->problem, "%s", fault->text);
    if (!is_news)
        return;
    if (health->heartbeat.id == 0)
        timer_start(health->timer, HEARTBEAT_WHILE_DOWN_MS);
    const struct upstream_hooks *hooks = &health->bindings->upstream->hooks;
    hooks->on_health(hooks->context, false);
}

static void describe(struct health *health, const struct connection *conn)
{
    struct span description = conn->description->bytes, info = js_get(description, "serverInfo");
    if (info.n == 0)
        info = js_get(js_get(description, "_meta"), META_SERVER_INFO);
    struct buf scratch = {0};
    health->name.n = 0;
    buf_add(&health->name, js_text(js_get(info, "name"), &scratch));
    buf_string(&health->name);
    snprintf(health->version, sizeof health->version, "%s",
             conn->dialect != DIALECT_REST ? conn->rpc.transport->version : "");
    health->dialect = conn->dialect;
    buf_free(&scratch);
}

void health_opened(struct health *health, const struct binding *binding)
{
    if (connection_is_forgetful(&health->bindings->home->conn))
        return;
    if (binding != health->bindings->home) {
        health_contact(health, binding, NULL);
        return;
    }
    const struct connection *conn = &binding->conn;
    bool is_another = conn->openings > 1 && health->dialect != conn->dialect;
    describe(health, conn);
    if (is_another) {
        struct fault fault = fault_of(FAULT_UNAVAILABLE, "the upstream has been replaced");
        bindings_reset_others(health->bindings, &fault);
    }
    /* The hook reads the tool list again, which could use up one brief session after another. */
    if (!health->usable || conn->brief_sessions < BRIEF_SESSIONS_MAX)
        become_usable(health);
}

/* The home binding has no forwarded headers, so an upstream that needs them refuses it. */
static bool wants_identity(const struct health *health, const struct fault *fault)
{
    return health->bindings->upstream->config.forward_header.count > 0 &&
           (fault->kind == FAULT_DENIED || fault->http_status == 400);
}

static bool has_open_child(const struct bindings *set)
{
    for (size_t i = 0; i < set->pool_size; i++)
        if (set->pool[i]->conn.state == CONNECTION_OPEN)
            return true;
    return false;
}

void health_down(struct health *health, const struct binding *binding, const struct fault *fault)
{
    if (binding->conn.openings > 0 && (binding->is_pooled || binding_is_own_child(binding)) &&
        (health->usable || health->last_loss.at_ms == 0))
        incident_note(&health->last_loss, span_of(fault->text));
    if (binding_is_own_child(binding) || (binding->is_pooled && has_open_child(binding->set))) {
        log_warning("one of the children is down: %s", fault->text);
        return;
    }
    bool is_home = binding->is_pooled;
    if (is_home ? !wants_identity(health, fault) : fault->kind == FAULT_UNREACHABLE) {
        become_unusable(health, fault);
    } else if (is_home && !health->usable) {
        log_info("the upstream answers HTTP status %d without a client's forwarded headers",
                 fault->http_status);
        become_usable(health);
    }
}

void health_contact(struct health *health, const struct binding *binding, const struct fault *fault)
{
    if (binding_is_own_child(binding))
        return;
    if (fault != NULL) {
        become_unusable(health, fault);
        return;
    }
    if (health->dialect == DIALECT_UNKNOWN)
        describe(health, &binding->conn);
    if (!health->usable) {
        connection_open(&health->bindings->home->conn);
        become_usable(health);
    }
}

/* A 403 may be about one tool, so it counts only while no call works, or when several come. */
void health_tool_called(struct health *health, const struct binding *binding,
                        const struct fault *fault)
{
    if (fault == NULL) {
        health->has_served = true;
        health->denials = 0;
        health->denied_until_ms = 0;
        if (!health->usable)
            health_contact(health, binding, NULL);
    } else if (fault->kind == FAULT_DENIED && !wants_identity(health, fault) &&
               (++health->denials >= DENIALS_MAX || !health->has_served ||
                fault->http_status == 401)) {
        health->denied_until_ms = loop_now_ms() + DENIED_MS;
        become_unusable(health, fault);
    }
}

static bool shows_an_outage(const struct fault *fault)
{
    return fault->kind == FAULT_DENIED || fault->kind == FAULT_UNAVAILABLE ||
           fault->http_status >= 500;
}

/* Another server at the same address refuses what the last one accepted. */
static bool shows_another_server(const struct connection *conn, const struct outcome *outcome)
{
    if (outcome->fault != NULL)
        return outcome->fault->http_status >= 400 && outcome->fault->http_status <= 406;
    return outcome->reply.kind == REPLY_ERROR && outcome->reply.status < 429 &&
           (rpc_client_era(&conn->rpc) == ERA_MODERN || outcome->reply.status == 400);
}

static void on_heartbeat(struct pending_request *pending, const struct outcome *outcome)
{
    struct health *health = CONTAINER_OF(pending, struct health, heartbeat);
    struct connection *conn = &health->bindings->home->conn;
    if (conn->state != CONNECTION_OPEN)
        return;
    struct fault fault =
        outcome->fault != NULL
            ? *outcome->fault
            : fault_of(FAULT_UNAVAILABLE, "the upstream no longer speaks the protocol that it did");
    if (shows_another_server(conn, outcome))
        connection_reset(conn, &fault);
    else if (outcome->fault != NULL && shows_an_outage(&fault))
        become_unusable(health, &fault);
}

static void ping(struct rpc_client *rpc, struct pending_request *pending)
{
    struct span method = rpc_client_era(rpc) == ERA_MODERN ? SPAN("server/discover") : SPAN("ping");
    rpc_client_send(rpc, pending, &(struct outgoing_request){method, .repeatable = true});
}

/* A ping tells a child that is at work on a slow call, or has dropped a cancelled one, from a child
 * that has stopped. That is only reported: a server that blocks during a call looks the same. */
static void ping_silent_children(struct health *health)
{
    struct binding *binding;
    LIST_FOREACH (binding, &health->bindings->all, entry) {
        struct silence *silence = &binding->conn.rpc.silence;
        if (binding->conn.state == CONNECTION_OPEN && silence->since_ms != 0 &&
            silence->pinged_ms == 0 && loop_now_ms() - silence->since_ms >= PING_AFTER_MS) {
            silence->pinged_ms = loop_now_ms();
            ping(&binding->conn.rpc, NULL);
        }
    }
}

uint64_t health_frozen_ms(const struct health *health)
{
    uint64_t longest_ms = 0;
    const struct binding *binding;
    LIST_FOREACH (binding, &health->bindings->all, entry) {
        const struct silence *silence = &binding->conn.rpc.silence;
        if (binding->conn.state == CONNECTION_OPEN && silence->pinged_ms != 0 &&
            loop_now_ms() - silence->pinged_ms >= PING_PATIENCE_MS)
            longest_ms = MAX(longest_ms, loop_now_ms() - silence->since_ms);
    }
    return longest_ms;
}

/* An open stream shows an outage by breaking. A late answer shows nothing: servers block. */
static void on_tick(void *context)
{
    struct health *health = context;
    struct binding *home = health->bindings->home;
    timer_start(health->timer, health->usable ? HEARTBEAT_MS : HEARTBEAT_WHILE_DOWN_MS);
    if (upstream_is_child(health->bindings->upstream))
        ping_silent_children(health);
    else if (home->conn.state == CONNECTION_OPEN && health->heartbeat.id == 0 &&
             (!health->usable || home->subs.live == NULL))
        ping(&home->conn.rpc, &health->heartbeat);
}

void health_init(struct health *health, struct bindings *bindings)
{
    *health = (struct health){bindings, .heartbeat.on_end = on_heartbeat};
    health->timer = timer_new(on_tick, health);
    timer_start(health->timer, HEARTBEAT_MS);
    buf_string(&health->name);
}

void health_free(struct health *health)
{
    timer_free(health->timer);
    buf_free(&health->name);
}
