#include "proxy/upstream/session/backend.h"

#include "proxy/upstream/connection/dialect.h"
#include "proxy/upstream/session/capabilities.h"

enum { UNUSED_MAX = 64, UNUSED_MS = 5 * 60 * 1000 };

static void send_severity(struct backend *backend)
{
    if (backend->severity == SEVERITY_NONE || !connection_speaks(&backend->conn, ERA_LEGACY))
        return;
    struct buf params = {0};
    buf_printf(&params, "{\"level\":%.*s}", SPAN_ARG(severity_name(backend->severity)));
    rpc_client_send(&backend->conn.rpc, NULL,
                    &(struct outgoing_request){SPAN("logging/setLevel"), buf_span(&params),
                                               .ordered = true, .repeatable = true});
    buf_free(&params);
}

static void set_severity(struct backend *backend, int severity)
{
    if (backend->severity != severity) {
        backend->severity = severity;
        send_severity(backend);
    }
}

/* A shared connection asks for all messages, which are then filtered for each client. */
void backend_want_logs(struct backend *backend, int severity)
{
    set_severity(backend, backend->is_private ? severity : SEVERITY_ALL);
    for (size_t i = 0; backend->is_pooled && i < backend->set->pool_size; i++)
        set_severity(backend->set->pool[i], SEVERITY_ALL);
}

void backend_renew(struct backend *backend)
{
    send_severity(backend);
    subscriptions_renew(&backend->subs);
    backend->set->roots_changes += roots_forget(&backend->roots);
}

void backend_note_client(struct backend *backend, uint64_t client)
{
    if (backend->first_client == 0)
        backend->first_client = client;
    backend->had_several |= backend->first_client != client;
}

static void leave_unused(struct backend *backend)
{
    TAILQ_REMOVE(&backend->set->unused, backend, unused_entry);
    backend->set->unused_count--;
}

void backend_retire(struct backend *backend)
{
    if (backend->is_private || backend->is_pooled || backend->is_retired)
        return;
    table_remove(&backend->set->shared, &backend->node);
    backend->is_retired = true;
}

static void backend_free(void *context)
{
    struct backend *backend = context;
    backend_retire(backend);
    if (backend->is_retired)
        leave_unused(backend);
    LIST_REMOVE(backend, entry);
    connection_free(&backend->conn);
    subscriber_leave(&backend->for_cache);
    subscriptions_free(&backend->subs);
    task_owners_free(&backend->tasks);
    timer_free(backend->expiry);
    timer_free(backend->idle);
    pace_free(backend->pace);
    buf_free(&backend->params);
    free(backend);
}

/* Takes over `bytes`, which `params` point into. */
static struct backend *backend_new(struct backends *set, struct buf *bytes,
                                   const struct handshake_params *params, bool is_private)
{
    struct backend *backend = xmalloc(sizeof *backend);
    *backend = (struct backend){.set = set,
                                .is_private = is_private,
                                .severity = SEVERITY_NONE,
                                .references = 1,
                                .params = *bytes,
                                .expiry = timer_new(backend_free, backend)};
    TAILQ_INIT(&backend->calls);
    TAILQ_INIT(&backend->requests);
    task_owners_init(&backend->tasks);
    LIST_INSERT_HEAD(&set->all, backend, entry);
    connection_init(&backend->conn, set->upstream, params, set->hooks, backend);
    subscriptions_init(&backend->subs, &backend->conn, !is_private, set->on_subscriptions);
    if (set->upstream->stopping)
        connection_close(&backend->conn);
    return backend;
}

/* A stateless upstream learns the capabilities from each request, so the key omits them. */
static void write_key(struct buf *key, const struct upstream_context *upstream,
                      const struct caller *caller)
{
    buf_add(key, caller->headers);
    if (upstream_is_child(upstream))
        buf_add_string(key, upstream->config.has_one_client ? OWN_CHILD_CAPABILITIES
                                                            : CHILD_CAPABILITIES);
    else if (caller->era == ERA_MODERN && !dialect_is_stateless(upstream, ERA_MODERN))
        capabilities_carry(key, caller->capabilities, ERA_MODERN, ERA_LEGACY);
    else
        buf_add_string(key, "{}");
}

/* Takes over `key`, which starts with `identity_size` bytes of forwarded headers. */
static struct backend *backend_from_key(struct backends *set, struct buf *key, size_t identity_size)
{
    struct handshake_params params = {ERA_MODERN, {key->p, identity_size}};
    params.client.capabilities = span_after(buf_span(key), identity_size);
    return backend_new(set, key, &params, false);
}

void backends_open(struct backends *set)
{
    uint64_t processes = upstream_is_child(set->upstream) ? set->upstream->config.processes : 1;
    set->pool_size = processes == PROCESSES_PER_SESSION ? 1 : processes;
    set->pool = xcalloc(set->pool_size, sizeof(struct backend *));
    set->pace = pace_new(set->pool_size);
    for (size_t i = 0; i < set->pool_size; i++) {
        struct buf key = {0};
        write_key(&key, set->upstream, &(struct caller){0});
        set->pool[i] = backend_from_key(set, &key, 0);
        set->pool[i]->is_pooled = true;
        connection_keep_open(&set->pool[i]->conn, true);
    }
    set->primary = set->pool[0];
}

struct backend *backend_shared(struct backends *set, const struct caller *caller)
{
    bool is_plain = caller->headers.n == 0 && js_is_empty(caller->capabilities);
    if (is_plain || upstream_is_child(set->upstream))
        return backend_ref(set->primary);
    struct buf key = {0};
    write_key(&key, set->upstream, caller);
    struct table_node *node = table_find(&set->shared, buf_span(&key));
    if (node != NULL || span_equal(buf_span(&key), buf_span(&set->primary->params))) {
        buf_free(&key);
        return backend_ref(node != NULL ? CONTAINER_OF(node, struct backend, node) : set->primary);
    }
    struct backend *backend = backend_from_key(set, &key, caller->headers.n);
    table_add(&set->shared, &backend->node, buf_span(&key));
    return backend;
}

struct backend *backend_for_session(struct backends *set, const struct caller *caller,
                                    struct span version)
{
    bool is_child = upstream_is_child(set->upstream);
    if (is_child ? set->upstream->config.processes != PROCESSES_PER_SESSION
                 : dialect_is_stateless(set->upstream, ERA_LEGACY))
        return backend_shared(set, caller);
    struct buf bytes = {0};
    struct caller own = *caller;
    caller_copy(&bytes, &own, (struct span *[]){&version}, 1);
    struct handshake_params params = {
        ERA_LEGACY, own.headers, {own.capabilities, own.info}, version};
    struct backend *backend = backend_new(set, &bytes, &params, true);
    backend->conn.is_asleep = is_child;
    backend->pace = is_child ? pace_new(1) : NULL;
    return backend;
}

struct backend *backend_ref(struct backend *backend)
{
    if (backend->references++ == 0) {
        leave_unused(backend);
        timer_stop(backend->expiry);
    }
    return backend;
}

void backend_unref(struct backend *backend)
{
    struct backends *set = backend->set;
    if (--backend->references > 0)
        return;
    timer_start(backend->expiry, backend->is_private || backend->is_retired ? 0 : UNUSED_MS);
    if (backend->is_private)
        return;
    TAILQ_INSERT_TAIL(&set->unused, backend, unused_entry);
    struct backend *oldest = TAILQ_FIRST(&set->unused);
    for (size_t n = ++set->unused_count; n > UNUSED_MAX; n--) {
        timer_start(oldest->expiry, 0);
        oldest = TAILQ_NEXT(oldest, unused_entry);
    }
}

void backends_reset_others(struct backends *set, const struct failure *failure)
{
    struct backend *backend;
    LIST_FOREACH (backend, &set->all, entry)
        if (!upstream_is_child(set->upstream) &&
            backend->conn.dialect != set->primary->conn.dialect)
            connection_reset(&backend->conn, failure);
}

void backends_free(struct backends *set)
{
    for (struct backend *backend = LIST_FIRST(&set->all), *next; backend != NULL; backend = next) {
        next = LIST_NEXT(backend, entry);
        backend_free(backend);
    }
    table_free(&set->shared);
    pace_free(set->pace);
    buf_free(&set->declared);
    free(set->pool);
}
