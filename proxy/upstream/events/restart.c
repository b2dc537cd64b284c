#include "proxy/upstream/events/upstream_events.h"

#include <assert.h>

#include "proxy/upstream/session/capabilities.h"

enum { FIRST_WORDS_MS = 1000 }; /* a child goes on logging about its start for a moment */

/* For the capabilities of the only client */

/* Whether `whole` has all that `part` has. */
static bool includes(struct span whole, struct span part)
{
    if (js_type(part) != JS_OBJECT || js_type(whole) != JS_OBJECT)
        return span_equal(whole, part);
    struct buf name = {0};
    bool does = true;
    for (struct js_walk w = js_members(part); does && js_next(&w);) {
        name.n = 0;
        js_unquote(&name, w.name);
        does = includes(js_get(whole, buf_string(&name)), w.value);
    }
    buf_free(&name);
    return does;
}

/* Whether a restart would lose something of the client's. The urgent calls are lists and polls. */
static bool is_at_work(const struct upstream_calls *calls)
{
    const struct upstream_call *call;
    LIST_FOREACH (call, &calls->all, entry)
        if (call_may_run(call) && !call->urgent)
            return true;
    return false;
}

/* A stateless client may declare less in one request than in the next, so later ones may add. */
static bool is_update(struct span declared, struct span capabilities)
{
    return declared.n == 0 ||
           (includes(capabilities, declared) && !includes(declared, capabilities));
}

static void declare(struct backends *set, struct span capabilities)
{
    for (size_t i = 0; i < set->pool_size; i++) {
        struct connection *conn = set->pool[i]->conn;
        bool is_news = !includes(conn->params.client.capabilities, capabilities);
        if (connection_declare(conn, capabilities, is_news))
            server_requests_forget(set->pool[i]);
        backend_drop_successor(set->pool[i]);
        restart_if_outdated(set->pool[i]);
    }
}

void restart_for_client(struct upstream_calls *calls, const struct caller *caller)
{
    struct backends *set = calls->backends;
    const struct upstream_config *config = &set->upstream->config;
    if (!config->has_one_client || !upstream_is_child(set->upstream) ||
        (caller->era == ERA_LEGACY && config->processes == PROCESSES_PER_SESSION))
        return;
    struct buf carried = {0}, compact = {0};
    capabilities_carry(&carried, caller->capabilities, caller->era, ERA_LEGACY);
    if (js_parse(buf_span(&carried), JS_LENIENT, &compact).error == JS_OK &&
        is_update(buf_span(&set->declared), buf_span(&compact)) && !is_at_work(calls)) {
        struct buf earlier = set->declared;
        set->declared = compact;
        compact = earlier;
        declare(set, buf_span(&set->declared));
    }
    buf_free(&carried);
    buf_free(&compact);
}

/* With a successor */

void restart_if_outdated(struct backend *backend)
{
    bool is_retired = backend->kind == BACKEND_KEYED && !backend->is_kept;
    if (backend->spare_of != NULL || backend->successor != NULL || is_retired ||
        backend->conn->state != CONNECTION_OPEN || !connection_is_outdated(backend->conn))
        return;
    struct backend *spare = backend->successor = backend_new_spare(backend);
    spare->subs.always = true; /* so it is tried again if it fails to start */
    connection_open(spare->conn);
    if (spare->conn->rpc.transport != NULL)
        spare->conn->rpc.transport->quiet_until_ms = UINT64_MAX;
}

static void swap_connections(struct backend *backend, struct backend *spare)
{
    struct connection *old = backend->conn, *new = spare->conn;
    subscriptions_move(&backend->subs, new);
    subscriptions_move(&spare->subs, old);
    backend->conn = new;
    spare->conn = old;
    new->rpc.context = backend;
    old->rpc.context = spare;
    new->openings = old->openings; /* which count the restarts after a loss */
    new->rpc.transport->quiet_until_ms = loop_now_ms() + FIRST_WORDS_MS;
    spare->subs.always = false;
    connection_keep_open(old, false);
}

struct backend *restart_take_over(struct backend *spare)
{
    struct backend *backend = spare->spare_of, *other;
    assert(backend->successor == spare);
    swap_connections(backend, spare);
    server_requests_move(backend, spare);
    for (struct upstream_call *call = TAILQ_FIRST(&backend->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, backend_entry);
        if (call_may_run(call) || call->state == CALL_COLLECTING)
            upstream_call_move(call, spare);
    }

    /* An old child stays for its tasks, unless too many do. */
    uint64_t spares = 0;
    LIST_FOREACH (other, &backend->set->all, entry)
        spares += other->spare_of != NULL;
    if (spares > backend->set->upstream->config.max_processes)
        spare->conn->tasks_until_ms = 0;
    backend->successor = NULL;
    backend_unref(spare);
    return backend;
}

bool restart_is_under_way(const struct backends *set)
{
    const struct backend *backend;
    LIST_FOREACH (backend, &set->all, entry)
        if (backend->spare_of == NULL && connection_is_outdated(backend->conn))
            return true;
    return false;
}
