#include "proxy/upstream/binding.h"

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/connection/dialect.h"

enum { UNUSED_MAX = 64, UNUSED_MS = 5 * 60 * 1000 };

static void send_severity(struct binding *binding)
{
    if (binding->severity == SEVERITY_NONE || !connection_speaks(&binding->conn, ERA_LEGACY))
        return;
    struct buf params = {0};
    buf_printf(&params, "{\"level\":%.*s}", SPAN_ARG(severity_name(binding->severity)));
    rpc_client_send(&binding->conn.rpc, NULL,
                    &(struct outgoing_request){SPAN("logging/setLevel"), buf_span(&params),
                                               .ordered = true, .repeatable = true});
    buf_free(&params);
}

static void set_severity(struct binding *binding, int severity)
{
    if (binding->severity != severity) {
        binding->severity = severity;
        send_severity(binding);
    }
}

/* A shared connection asks for all messages, which are then filtered for each client. */
void binding_want_logs(struct binding *binding, int severity)
{
    set_severity(binding, binding->is_private ? severity : SEVERITY_ALL);
    for (size_t i = 0; binding->is_pooled && i < binding->set->pool_size; i++)
        set_severity(binding->set->pool[i], SEVERITY_ALL);
}

void binding_renew(struct binding *binding)
{
    send_severity(binding);
    subscriptions_renew(&binding->subs);
    binding->set->roots_changes += roots_forget(&binding->roots);
}

void binding_note_client(struct binding *binding, uint64_t client)
{
    if (binding->first_client == 0)
        binding->first_client = client;
    binding->had_several |= binding->first_client != client;
}

static void leave_unused(struct binding *binding)
{
    TAILQ_REMOVE(&binding->set->unused, binding, unused_entry);
    binding->set->unused_count--;
}

void binding_retire(struct binding *binding)
{
    if (binding->is_private || binding->is_pooled || binding->is_retired)
        return;
    table_remove(&binding->set->shared, &binding->node);
    binding->is_retired = true;
}

static void binding_free(void *context)
{
    struct binding *binding = context;
    binding_retire(binding);
    if (binding->is_retired)
        leave_unused(binding);
    LIST_REMOVE(binding, entry);
    connection_free(&binding->conn);
    subscriber_leave(&binding->for_cache);
    subscriptions_free(&binding->subs);
    task_owners_free(&binding->tasks);
    timer_free(binding->expiry);
    timer_free(binding->idle);
    pace_free(binding->pace);
    buf_free(&binding->params);
    free(binding);
}

/* Takes over `bytes`, which `params` point into. */
static struct binding *binding_new(struct bindings *set, struct buf *bytes,
                                   const struct handshake_params *params, bool is_private)
{
    struct binding *binding = xmalloc(sizeof *binding);
    *binding = (struct binding){.set = set,
                                .is_private = is_private,
                                .severity = SEVERITY_NONE,
                                .references = 1,
                                .params = *bytes,
                                .expiry = timer_new(binding_free, binding)};
    TAILQ_INIT(&binding->calls);
    TAILQ_INIT(&binding->requests);
    task_owners_init(&binding->tasks);
    LIST_INSERT_HEAD(&set->all, binding, entry);
    connection_init(&binding->conn, set->upstream, params, set->hooks, binding);
    subscriptions_init(&binding->subs, &binding->conn, !is_private, set->on_subscriptions);
    if (set->upstream->stopping)
        connection_close(&binding->conn);
    return binding;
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
static struct binding *binding_from_key(struct bindings *set, struct buf *key, size_t identity_size)
{
    struct handshake_params params = {ERA_MODERN, {key->p, identity_size}};
    params.client.capabilities = span_after(buf_span(key), identity_size);
    return binding_new(set, key, &params, false);
}

void bindings_open(struct bindings *set)
{
    uint64_t processes = upstream_is_child(set->upstream) ? set->upstream->config.processes : 1;
    set->pool_size = processes == PROCESSES_PER_SESSION ? 1 : processes;
    set->pool = xcalloc(set->pool_size, sizeof(struct binding *));
    set->pace = pace_new(set->pool_size);
    for (size_t i = 0; i < set->pool_size; i++) {
        struct buf key = {0};
        write_key(&key, set->upstream, &(struct caller){0});
        set->pool[i] = binding_from_key(set, &key, 0);
        set->pool[i]->is_pooled = true;
        connection_keep_open(&set->pool[i]->conn, true);
    }
    set->home = set->pool[0];
}

struct binding *binding_shared(struct bindings *set, const struct caller *caller)
{
    bool is_plain = caller->headers.n == 0 && js_is_empty(caller->capabilities);
    if (is_plain || upstream_is_child(set->upstream))
        return binding_ref(set->home);
    struct buf key = {0};
    write_key(&key, set->upstream, caller);
    struct table_node *node = table_find(&set->shared, buf_span(&key));
    if (node != NULL || span_equal(buf_span(&key), buf_span(&set->home->params))) {
        buf_free(&key);
        return binding_ref(node != NULL ? CONTAINER_OF(node, struct binding, node) : set->home);
    }
    struct binding *binding = binding_from_key(set, &key, caller->headers.n);
    table_add(&set->shared, &binding->node, buf_span(&key));
    return binding;
}

struct binding *binding_for_session(struct bindings *set, const struct caller *caller,
                                    struct span version)
{
    bool is_child = upstream_is_child(set->upstream);
    if (is_child ? set->upstream->config.processes != PROCESSES_PER_SESSION
                 : dialect_is_stateless(set->upstream, ERA_LEGACY))
        return binding_shared(set, caller);
    struct buf bytes = {0};
    struct caller own = *caller;
    caller_copy(&bytes, &own, (struct span *[]){&version}, 1);
    struct handshake_params params = {
        ERA_LEGACY, own.headers, {own.capabilities, own.info}, version};
    struct binding *binding = binding_new(set, &bytes, &params, true);
    binding->conn.is_asleep = is_child;
    binding->pace = is_child ? pace_new(1) : NULL;
    return binding;
}

struct binding *binding_ref(struct binding *binding)
{
    if (binding->references++ == 0) {
        leave_unused(binding);
        timer_stop(binding->expiry);
    }
    return binding;
}

void binding_unref(struct binding *binding)
{
    struct bindings *set = binding->set;
    if (--binding->references > 0)
        return;
    timer_start(binding->expiry, binding->is_private || binding->is_retired ? 0 : UNUSED_MS);
    if (binding->is_private)
        return;
    TAILQ_INSERT_TAIL(&set->unused, binding, unused_entry);
    struct binding *oldest = TAILQ_FIRST(&set->unused);
    for (size_t n = ++set->unused_count; n > UNUSED_MAX; n--) {
        timer_start(oldest->expiry, 0);
        oldest = TAILQ_NEXT(oldest, unused_entry);
    }
}

void bindings_reset_others(struct bindings *set, const struct fault *fault)
{
    struct binding *binding;
    LIST_FOREACH (binding, &set->all, entry)
        if (!upstream_is_child(set->upstream) && binding->conn.dialect != set->home->conn.dialect)
            connection_reset(&binding->conn, fault);
}

void bindings_free(struct bindings *set)
{
    for (struct binding *binding = LIST_FIRST(&set->all), *next; binding != NULL; binding = next) {
        next = LIST_NEXT(binding, entry);
        binding_free(binding);
    }
    table_free(&set->shared);
    pace_free(set->pace);
    buf_free(&set->declared);
    free(set->pool);
}
