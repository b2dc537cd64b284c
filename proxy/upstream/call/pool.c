#include "proxy/upstream/call/pool.h"

#include <inttypes.h>
#include <xxhash.h>

/* How often a child whose session has ended is checked for calls that are still running. */
enum { LAST_CALLS_MS = 100 };

/* A child for each session */

static bool is_awaited(const struct backend *backend)
{
    const struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (call->recipient.state == RECIPIENT_WAITING)
            return true;
    return false;
}

static void stop_if_idle(void *context)
{
    struct backend *backend = context;
    uint64_t idle_ms = backend->set->upstream->config.process_idle_ms;
    uint64_t unused_ms = loop_now_ms() - backend->used_ms;
    bool has_task = backend->owner != NULL && loop_now_ms() < backend->tasks.kept_until_ms;
    if (is_awaited(backend) || backend->subs.by_uri.count > 0 || has_task)
        timer_start(backend->idle, backend->owner != NULL ? idle_ms : LAST_CALLS_MS);
    else if (backend->owner != NULL && unused_ms < idle_ms)
        timer_start(backend->idle, idle_ms - unused_ms);
    else
        connection_sleep(&backend->conn);
}

static bool wake(struct backend *backend, struct failure *failure)
{
    const struct upstream_config *config = &backend->set->upstream->config;
    uint64_t awake = 0;
    const struct backend *other;
    LIST_FOREACH (other, &backend->set->all, entry)
        awake += other->is_private && !other->conn.is_asleep;
    if (awake >= config->max_processes) {
        *failure =
            failure_of(FAILURE_UNAVAILABLE,
                       "cannot start a child for this session: %" PRIu64 " other sessions have "
                       "one, and max_processes allows no more",
                       awake);
        return false;
    }
    if (backend->idle == NULL)
        backend->idle = timer_new(stop_if_idle, backend);
    timer_start(backend->idle, config->process_idle_ms);
    return true;
}

/* A pool */

static struct retry_hint *hint_for(struct backends *set, struct span state, uint32_t *hash)
{
    struct buf scratch = {0};
    struct span text = js_text(state, &scratch);
    *hash = XXH32(text.p, text.n, 0);
    buf_free(&scratch);
    return &set->retry_hints[*hash % COUNT(set->retry_hints)];
}

/* A server may sign its requestState with a key that only that process has. */
void pool_expect_retry(const struct upstream_call *call, struct span result)
{
    struct span state = js_get(result, "requestState");
    if (call->backend->set->pool_size < 2 || js_type(state) != JS_STRING)
        return;
    uint32_t hash;
    struct retry_hint *hint = hint_for(call->backend->set, state, &hash);
    *hint = (struct retry_hint){hash, call->backend};
}

/* The primary child holds all subscriptions and all tasks, so that later requests find them. */
static bool needs_primary(const struct upstream_call *call)
{
    struct span method = call->method, extensions = js_get(call->caller.capabilities, "extensions");
    return span_starts(method, "tasks/") || span_starts(method, "subscriptions/") ||
           span_is(method, "resources/subscribe") || span_is(method, "resources/unsubscribe") ||
           js_get(call->params, "task").n > 0 ||
           (connection_speaks(&call->backend->conn, ERA_MODERN) &&
            js_get(extensions, "io.modelcontextprotocol/tasks").n > 0);
}

/* A child that is starting for the first time is nearly as good as one that is ready. One that has
 * crashed may do so again, so it is chosen only if no other is ready. */
static uint64_t load_of(const struct backend *backend)
{
    const struct connection *conn = &backend->conn;
    bool is_first_start = conn->state == CONNECTION_OPENING && !conn->has_failed;
    if (conn->state != CONNECTION_OPEN && !is_first_start)
        return UINT64_MAX - (conn->state != CONNECTION_DOWN);
    uint64_t load = is_first_start;
    const struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        load += call_may_run(call) || call->state == REQUEST_CONNECTING ? 2 : 0;
    return load;
}

static struct backend *choose(struct backends *set, const struct upstream_call *call)
{
    struct span state = js_get(call->params, "requestState");
    if (js_type(state) == JS_STRING) {
        uint32_t hash;
        const struct retry_hint *hint = hint_for(set, state, &hash);
        if (hint->backend != NULL && hint->hash == hash)
            return hint->backend;
    }
    struct backend *best = set->primary;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < set->pool_size && least > 0; i++) {
        uint64_t load = load_of(set->pool[i]);
        if (load < least) {
            least = load;
            best = set->pool[i];
        }
    }
    return best;
}

bool pool_assign(struct upstream_call *call, struct failure *failure)
{
    struct backend *from = call->backend;
    if (from->conn.is_asleep)
        return wake(from, failure);
    if (from->set->pool_size > 1 && !needs_primary(call)) {
        call->backend = backend_ref(choose(from->set, call));
        TAILQ_REMOVE(&from->calls, call, backend_entry);
        TAILQ_INSERT_TAIL(&call->backend->calls, call, backend_entry);
        backend_unref(from);
    }
    return true;
}
