#include "proxy/upstream/session/backend.h"

#include <assert.h>
#include <sodium.h>
#include <sys/param.h>

#include "proxy/upstream/connection/dialect.h"
#include "proxy/upstream/session/capabilities.h"

enum { UNUSED_MAX = 64, UNUSED_MS = 5 * 60 * 1000 };

/* Roots */

/* Servers check new roots on disk before they use them, and meanwhile answer by the old ones.
 * They never say when they are done, and on a busy machine it takes tenths of a second. */
enum { APPLY_MS = 3000 };

void roots_unsettle(struct roots *roots, bool is_request)
{
    roots->was_asked |= is_request;
    roots->is_in_key = roots->was_asked;
    randombytes_buf(&roots->key, sizeof roots->key);
}

/* The connection has opened anew, so the server has no roots. Returns whether it had any. */
static bool roots_forget(struct roots *roots)
{
    bool had_any = roots->was_given;
    *roots = (struct roots){.was_asked = had_any};
    roots_unsettle(roots, false);
    return had_any;
}

void roots_settle(struct roots *roots, struct span result)
{
    if (result.n == 0) {
        roots->is_in_key = roots->was_given;
        return;
    }
    struct buf canonical = {0}, duplicate = {0};
    struct span list = js_parse(js_get(result, "roots"), JS_STRICT, NULL).value;
    bool is_sound = list.n > 0 && js_canonical(&canonical, list, NULL, 0, &duplicate);
    roots->key = KEY_OF(is_sound ? buf_span(&canonical) : result);
    if (memcmp(&roots->key, &roots->given, sizeof roots->key) != 0)
        roots->apply_ms = loop_now_ms() + APPLY_MS;
    roots->given = roots->key;
    roots->is_in_key = roots->was_given = true;
    buf_free(&canonical);
    buf_free(&duplicate);
}

/* Logging */

static void send_severity(struct backend *backend)
{
    if (backend->severity == SEVERITY_NONE || !connection_speaks(backend->conn, ERA_LEGACY))
        return;
    struct buf params = {0};
    buf_printf(&params, "{\"level\":%.*s}", SPAN_ARG(severity_name(backend->severity)));
    rpc_client_send(&backend->conn->rpc, NULL,
                    &(struct outgoing){SPAN("logging/setLevel"), buf_span(&params), .ordered = true,
                                       .repeatable = true});
    buf_free(&params);
}

static void set_severity(struct backend *backend, int severity)
{
    if (backend->severity != severity) {
        backend->severity = severity;
        send_severity(backend);
    }
}

/* A shared connection asks for all messages, which are then filtered for each client. So does one
 * whose log is searched. */
void backend_want_logs(struct backend *backend, int severity)
{
    if (backend->kind != BACKEND_SESSION || backend->set->upstream->suspect_log.count > 0)
        severity = SEVERITY_ALL;
    struct backend *member;
    for (size_t i = 0; (member = backend_member(backend, i)) != NULL; i++)
        set_severity(member, severity);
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

/* State */

/* Any child of a pool may get a call, so its state is that of them all. */
struct upstream_state backend_state(struct backend *backend)
{
    struct upstream_state state = {
        .exists = !dialect_is_stateless(backend->set->upstream, backend->conn->params.preferred)};
    const struct backend *member;
    for (size_t i = 0; state.exists && (member = backend_member(backend, i)) != NULL; i++) {
        state.has_written |= member->conn->has_written;
        for (size_t at = 0; at < sizeof state.id.bytes; at++)
            state.id.bytes[at] ^= member->conn->state_id.bytes[at];
    }
    return state;
}

void backend_describe_reply(struct backend *backend, struct upstream_reply *reply)
{
    struct upstream_state now = backend_state(backend);
    if (memcmp(&now.id, &reply->state.id, sizeof now.id) == 0)
        reply->state = now;
    reply->is_outdated = connection_is_outdated(backend->conn);
}

/* Lifetime */

static bool is_kept_unused(const struct backend *backend)
{
    return backend->kind == BACKEND_KEYED && backend->spare_of == NULL;
}

static void leave_unused(struct backend *backend)
{
    if (is_kept_unused(backend) && backend->references == 0) {
        TAILQ_REMOVE(&backend->set->unused, backend, unused_entry);
        backend->set->unused_count--;
    }
}

struct backend *backend_ref(struct backend *backend)
{
    leave_unused(backend);
    if (backend->references++ == 0)
        timer_stop(backend->expiry);
    return backend;
}

/* A child that has been replaced stays for as long as it keeps tasks. */
static uint64_t lifetime_unused_ms(const struct backend *backend)
{
    if (backend->spare_of != NULL)
        return MAX(backend->conn->tasks_until_ms, loop_now_ms()) - loop_now_ms();
    return backend->key.n > 0 ? UNUSED_MS : 0;
}

void backend_unref(struct backend *backend)
{
    struct backends *set = backend->set;
    assert(backend->references > 0);
    if (--backend->references > 0)
        return;
    timer_start(backend->expiry, lifetime_unused_ms(backend));
    if (!is_kept_unused(backend))
        return;
    TAILQ_INSERT_TAIL(&set->unused, backend, unused_entry);
    struct backend *oldest = TAILQ_FIRST(&set->unused);
    for (size_t n = ++set->unused_count; n > UNUSED_MAX; n--) {
        timer_start(oldest->expiry, 0);
        oldest = TAILQ_NEXT(oldest, unused_entry);
    }
}

void backend_drop_successor(struct backend *backend)
{
    if (backend->successor != NULL) {
        connection_close(backend->successor->conn);
        backend_unref(backend->successor);
    }
    backend->successor = NULL;
}

static void remove_key(struct backend *backend)
{
    if (backend->key.n > 0)
        table_remove(&backend->set->by_key, &backend->node);
    buf_free(&backend->key);
}

void backend_retire(struct backend *backend)
{
    remove_key(backend);
    if (backend->is_kept) {
        backend->is_kept = false;
        backend_drop_successor(backend);
        backend_unref(backend);
    }
}

static void backend_free(void *context)
{
    struct backend *backend = context;
    remove_key(backend);
    leave_unused(backend);
    LIST_REMOVE(backend, entry);
    connection_close(backend->conn);
    backend->set->on_free(backend);
    subscriber_leave(&backend->for_cache);
    subscriptions_free(&backend->subs);
    connection_free(backend->conn);
    timer_free(backend->expiry);
    timer_free(backend->idle);
    if (backend->spare_of != NULL)
        backend_unref(backend->spare_of);
    free(backend);
}

static struct backend *backend_new(struct backends *set, enum backend_kind kind,
                                   const struct handshake_params *params)
{
    struct backend *backend = xmalloc(sizeof *backend);
    *backend = (struct backend){set,
                                kind,
                                ++set->last_backend,
                                connection_new(set->upstream, params, set->hooks, backend),
                                .severity = SEVERITY_NONE,
                                .references = 1,
                                .expiry = timer_new(backend_free, backend)};
    TAILQ_INIT(&backend->calls);
    LIST_INSERT_HEAD(&set->all, backend, entry);
    subscriptions_init(&backend->subs, backend->conn, kind != BACKEND_SESSION,
                       set->on_subscriptions);
    backend->conn->is_asleep = backend_is_own_child(backend);
    if (set->upstream->stopping)
        connection_close(backend->conn);
    return backend;
}

struct backend *backend_new_spare(struct backend *backend)
{
    struct backend *spare = backend_new(backend->set, backend->kind, &backend->conn->params);
    spare->spare_of = backend_ref(backend);
    return spare;
}

/* Choosing */

/* A stateless upstream learns the capabilities from each request, so it is offered none here. */
static void write_offer(struct buf *out, const struct upstream_context *upstream,
                        const struct caller *caller)
{
    if (upstream_is_child(upstream)) {
        buf_add_string(out, upstream->config.has_one_client ? OWN_CHILD_CAPABILITIES
                                                            : CHILD_CAPABILITIES);
    } else if (caller->era == ERA_MODERN && !dialect_is_stateless(upstream, ERA_MODERN)) {
        struct buf carried = {0};
        capabilities_carry(&carried, caller->capabilities, ERA_MODERN, ERA_LEGACY);
        js_parse(buf_span(&carried), JS_LENIENT | JS_ANY_DEPTH, out);
        buf_free(&carried);
    } else {
        buf_add_string(out, "{}");
    }
}

void backends_open(struct backends *set)
{
    uint64_t processes = upstream_is_child(set->upstream) ? set->upstream->config.processes : 1;
    set->pool_size = processes == PROCESSES_PER_SESSION ? 1 : processes;
    set->pool = xcalloc(set->pool_size, sizeof(struct backend *));
    struct buf offer = {0};
    write_offer(&offer, set->upstream, &(struct caller){0});
    for (size_t i = 0; i < set->pool_size; i++) {
        set->pool[i] =
            backend_new(set, BACKEND_POOLED,
                        &(struct handshake_params){ERA_MODERN, .client = {buf_span(&offer)}});
        connection_keep_open(set->pool[i]->conn, true);
    }
    set->primary = set->pool[0];
    buf_free(&offer);
}

struct backend *backend_shared(struct backends *set, const struct caller *caller)
{
    const struct upstream_context *upstream = set->upstream;
    bool is_child = upstream_is_child(upstream);
    bool isolates =
        upstream->config.isolates_clients && !dialect_is_stateless(upstream, ERA_MODERN);
    uint64_t client_id = isolates ? caller->client_id : 0;
    struct span identity = is_child ? SPAN_NONE : caller->headers;
    if (client_id == 0 && identity.n == 0 && (is_child || js_is_empty(caller->capabilities)))
        return backend_ref(set->primary);

    struct buf key = {0};
    buf_add_bytes(&key, &client_id, sizeof client_id);
    buf_add(&key, identity);
    write_offer(&key, upstream, caller);
    struct span offer = span_after(buf_span(&key), sizeof client_id + identity.n);
    bool is_plain = identity.n == 0 && (is_child || js_is_empty(offer));
    struct table_node *node = table_find(&set->by_key, buf_span(&key));
    if (node != NULL || (is_plain && client_id == 0)) {
        buf_free(&key);
        return backend_ref(node != NULL ? CONTAINER_OF(node, struct backend, node) : set->primary);
    }
    struct backend *backend =
        backend_new(set, BACKEND_KEYED, &(struct handshake_params){ERA_MODERN, identity, {offer}});
    backend->client_id = client_id;
    backend->key = key;
    table_add(&set->by_key, &backend->node, buf_span(&key));
    backend->is_kept = is_plain;
    return is_plain ? backend_ref(backend) : backend;
}

struct backend *backend_for_session(struct backends *set, const struct caller *caller,
                                    struct span version)
{
    if (upstream_is_child(set->upstream) ? set->upstream->config.processes != PROCESSES_PER_SESSION
                                         : dialect_is_stateless(set->upstream, ERA_LEGACY))
        return backend_shared(set, caller);
    struct handshake_params params = {
        ERA_LEGACY, caller->headers, {caller->capabilities, caller->info}, version};
    return backend_new(set, BACKEND_SESSION, &params);
}

/* The newest comes first, and so a spare before the backend to which it has a reference. */
void backends_free(struct backends *set)
{
    for (struct backend *backend = LIST_FIRST(&set->all), *next; backend != NULL; backend = next) {
        next = LIST_NEXT(backend, entry);
        backend_free(backend);
    }
    table_free(&set->by_key);
    task_table_free(&set->tasks);
    buf_free(&set->declared);
    free(set->pool);
}
