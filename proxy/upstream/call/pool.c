/*
 * Several children. With `processes = N`, a call starts on the primary backend and moves to the
 * least busy child when it leaves the queue. A session or a named client has its own child only
 * while that is in use.
 */
#include <inttypes.h>
#include <xxhash.h>

#include "proxy/upstream/call/features.h"

/* How often a child that is wanted out of the way is checked for calls that are still running. */
enum { RECHECK_MS = 20 };

/* A child for each session or named client */

/* A subscriptions/listen asks no work of the child, and a queued call can start another. */
static bool is_awaited(const struct backend *backend, bool counts_queued)
{
    const struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (!call->recipient.has_left && call->state != CALL_LISTENING &&
            (counts_queued || call->state >= CALL_CONNECTING))
            return true;
    return false;
}

/* What the cache has subscribed to does not count, since a child that is stopped changes nothing.
 */
static bool has_subscriptions(const struct backend *backend)
{
    const struct subscriber *subscriber;
    LIST_FOREACH (subscriber, &backend->subs.subscribers, entry)
        if (subscriber != &backend->for_cache && subscriber->topic_count > 0)
            return true;
    return false;
}

/* Whether stopping the child would take something from a caller who is still there. A named client
 * that stays connected keeps its login, as it would with a child that it had started itself. */
static bool is_needed(const struct backend *backend)
{
    const struct connection *conn = backend->conn;
    bool is_keyed = backend->kind == BACKEND_KEYED;
    return has_subscriptions(backend) ||
           ((is_keyed || backend->owner != NULL) && loop_now_ms() < conn->tasks_until_ms) ||
           (is_keyed && conn->has_written && backend->subs.listeners > 0);
}

static void stop(struct backend *backend)
{
    timer_stop(backend->idle);
    backend_drop_successor(backend);
    connection_sleep(backend->conn);
}

static void stop_if_idle(void *context)
{
    struct backend *backend = context;
    uint64_t idle_ms = backend->set->upstream->config.process_idle_ms;
    uint64_t unused_ms = loop_now_ms() - backend->used_ms;
    bool has_ended = backend->kind == BACKEND_SESSION && backend->owner == NULL;
    /* A named client that stays connected does not wait for a new start, unless room is needed. */
    bool is_connected = backend->kind == BACKEND_KEYED && backend->subs.listeners > 0;
    if (is_connected || is_awaited(backend, true) || is_needed(backend))
        timer_start(backend->idle, has_ended ? RECHECK_MS : idle_ms);
    else if (!has_ended && unused_ms < idle_ms)
        timer_start(backend->idle, idle_ms - unused_ms);
    else
        stop(backend);
}

/* To make room, a named client's child is stopped if it has only read, as soon as it does nothing.
 * Returns false if the call has to wait for that, or is refused. */
static bool make_room(struct upstream_call *call)
{
    uint64_t awake = 0;
    bool may_come_free = false;
    struct backend *other, *unneeded = NULL;
    LIST_FOREACH (other, &call->set->backends->all, entry) {
        if (other->kind == BACKEND_POOLED || other->spare_of != NULL || other->conn->is_asleep)
            continue;
        awake++;
        if (other->kind != BACKEND_KEYED || other->conn->has_written || is_needed(other))
            continue;
        may_come_free = true;
        if (!is_awaited(other, false) && (unneeded == NULL || other->used_ms < unneeded->used_ms))
            unneeded = other;
    }
    if (awake < call->set->backends->upstream->config.max_processes)
        return true;
    if (unneeded != NULL) {
        stop(unneeded);
    } else if (may_come_free) {
        upstream_call_wait(call, CALL_AWAITING_CHILD);
        upstream_call_schedule(call, RECHECK_MS, upstream_call_start);
    } else {
        struct failure failure =
            failure_of(FAILURE_BUSY,
                       "cannot start a child for this caller: %" PRIu64 " other sessions "
                       "or clients have one, and max_processes allows no more",
                       awake);
        upstream_call_fail(call, &failure);
    }
    return unneeded != NULL;
}

static bool wake(struct upstream_call *call)
{
    struct backend *backend = call->backend;
    if (!make_room(call))
        return false;
    if (backend->idle == NULL)
        backend->idle = timer_new(stop_if_idle, backend);
    timer_start(backend->idle, backend->set->upstream->config.process_idle_ms);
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
static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    if (!completion->needs_input || backend_member(call->backend, 1) == NULL)
        return;
    struct span state = js_get(completion->reply.text, "requestState");
    if (js_type(state) != JS_STRING)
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
           (connection_speaks(call->backend->conn, ERA_MODERN) &&
            js_get(extensions, "io.modelcontextprotocol/tasks").n > 0);
}

/* A child that is starting for the first time is nearly as good as one that is ready. One that has
 * crashed may do so again, so it is chosen only if no other is ready. The same goes
 * for one that has not answered a ping. */
static uint64_t load_of(const struct backend *backend)
{
    const struct connection *conn = backend->conn;
    bool is_first_start = conn->state == CONNECTION_OPENING && !conn->has_failed;
    if (conn->state == CONNECTION_DOWN)
        return UINT64_MAX;
    bool is_ready =
        (conn->state == CONNECTION_OPEN || is_first_start) && conn->rpc.silence.pinged_ms == 0;
    uint64_t load = is_ready ? is_first_start : UINT32_MAX;
    const struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        load += call_may_run(call) || call->state == CALL_CONNECTING ? 2 : 0;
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

static bool route(struct upstream_call *call)
{
    if (call->backend->conn->is_asleep)
        return !wake(call);
    if (backend_member(call->backend, 1) != NULL && !needs_primary(call))
        upstream_call_move(call, choose(call->set->backends, call));
    return false;
}

const struct call_feature pool_feature = {.route = route, .on_completion = on_completion};
