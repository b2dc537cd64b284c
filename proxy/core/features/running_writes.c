/*
 * What a write does to the cache. It invalidates as it begins and again as it ends. In between it
 * may take effect at any moment, so it has write intents (see cache/store.h), under which no proxy
 * stores an answer that it would invalidate. They outlast the call if the upstream may go on with
 * it: as a task, after a cancellation or a broken connection, or when this process dies.
 *
 * Where nothing of this upstream is cached, by this process or any other, a write costs nothing.
 */
#include <sys/param.h>

#include "proxy/core/entry/invalidation.h"
#include "proxy/core/feature_list.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

enum {
    TASKS_MAX = 1024,
    HANDLE_MAX = 64 << 10,    /* a longer result is no handle, and is not searched for one */
    TASK_MS = 10 * 60 * 1000, /* after the last news of it */
    ABANDONED_MS = 30 * 1000, /* a server is free to go on with a call that nobody awaits */
    RENEW_MS = 10 * 1000,
    ASK_WAIT_MS = 1000, /* for the intents' commit; another process may hold the store's lock */
};

/* The running writes that invalidate the same tags. */
struct write_group {
    struct buf tags;    /* an array of struct key */
    unsigned flights;   /* that await their reply; each has the group in its slot */
    uint64_t until_ms;  /* of those that were abandoned */
    uint64_t latest_ms; /* of all, the tasks too; valid within publish() */
    LIST_ENTRY(write_group) link;
};

struct write_task {
    struct key id;         /* a hash */
    struct policy *policy; /* a reference */
    struct write_group *group;
    uint64_t until_ms;
};

struct running_writes {
    struct feature feature;
    LIST_HEAD(, write_group) groups;
    struct write_task *tasks;
    size_t task_count;
    struct timer *timer;   /* NULL once the proxy stops */
    bool caches_tools;     /* or is in a fleet, whose other proxies may */
    bool may_have_entries; /* of its own or of an earlier run, which no write has invalidated */
};

static struct running_writes *writes_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct running_writes, feature);
}

/* Groups and their intents */

static struct write_group *group_for(struct running_writes *writes, const struct policy *policy)
{
    struct buf tags = {0};
    invalidation_list_tags(writes->feature.pipeline, policy, &tags);
    struct write_group *group;
    LIST_FOREACH (group, &writes->groups, link) {
        if (span_equal(buf_span(&group->tags), buf_span(&tags))) {
            buf_free(&tags);
            return group;
        }
    }
    group = xmalloc(sizeof *group);
    *group = (struct write_group){tags};
    LIST_INSERT_HEAD(&writes->groups, group, link);
    return group;
}

static void free_group(struct write_group *group)
{
    assert(group->flights == 0);
    LIST_REMOVE(group, link);
    buf_free(&group->tags);
    free(group);
}

static void forget_task(struct running_writes *writes, struct write_task *task)
{
    policy_unref(task->policy);
    *task = writes->tasks[--writes->task_count];
}

static void find_latest(struct running_writes *writes, uint64_t now_ms)
{
    struct write_group *group;
    LIST_FOREACH (group, &writes->groups, link)
        group->latest_ms = group->flights > 0 ? now_ms + RENEW_MS + ABANDONED_MS : group->until_ms;
    for (size_t i = writes->task_count; i-- > 0;) {
        struct write_task *task = &writes->tasks[i];
        task->group->latest_ms = MAX(task->group->latest_ms, task->until_ms);
        if (task->until_ms <= now_ms)
            forget_task(writes, task);
    }
}

/* Forgets the writes that are over, and gives the intents of the rest to the store and the fleet.
 */
static void publish(void *context)
{
    struct running_writes *writes = context;
    struct pipeline *pipeline = writes->feature.pipeline;
    uint64_t now_ms = loop_now_ms();
    struct buf all = {0};
    find_latest(writes, now_ms);
    for (struct write_group *group, *next = LIST_FIRST(&writes->groups); (group = next) != NULL;) {
        next = LIST_NEXT(group, link);
        if (group->latest_ms <= now_ms) {
            free_group(group);
            continue;
        }
        for (size_t at = 0; at < group->tags.n; at += sizeof(struct key)) {
            struct write_intent intent = {.left_ms = group->latest_ms - now_ms};
            memcpy(intent.tag, group->tags.p + at, sizeof intent.tag);
            buf_add_bytes(&all, &intent, sizeof intent);
        }
    }
    const struct write_intent *intents = (const struct write_intent *)all.p;
    size_t count = all.n / sizeof *intents;
    store_set_intents(pipeline->store, intents, count);
    for (EACH_FEATURE(feature, &pipeline->hooks, intents))
        feature->intents(feature, intents, count);
    buf_free(&all);
    if (writes->timer != NULL && count > 0)
        timer_start(writes->timer, RENEW_MS);
    else if (writes->timer != NULL)
        timer_stop(writes->timer);
}

/* The intents come first, so that whoever sees the invalidation sees them too. */
static void publish_and_invalidate(struct running_writes *writes, struct flight *flight,
                                   const struct policy *policy)
{
    publish(writes);
    invalidate_for(writes->feature.pipeline, policy);
    writes->may_have_entries &= policy->rule.invalidates.count > 0;
    flight->has_invalidated = true;
}

/* Whether anybody has to hear of a write */

/* Whoever is going to cache an answer of this upstream first invalidates this tag, once for each
 * store. No entry has it: it only tells the other processes that their writes matter. */
static struct key caching_tag(const struct policy *policy)
{
    return KEY_OF(SPAN("caching tag"), key_span(&policy->upstream_tag));
}

/* Sets that tag if the store lacks it, and returns whether it did. */
static bool announce_caching(struct store *store, const struct policy *policy)
{
    struct key tag = caching_tag(policy);
    bool is_first = store_lacks_tag(store, &tag);
    if (is_first)
        store_invalidate(store, &tag, NULL, NULL);
    return is_first;
}

/* It is asked as the write begins and again as it ends, since caching may have begun meanwhile. */
static bool may_be_cached(const struct running_writes *writes, const struct policy *policy)
{
    const struct pipeline *pipeline = writes->feature.pipeline;
    if (writes->caches_tools || writes->may_have_entries || pipeline->flights.count > 0)
        return true;
    struct key tag = caching_tag(policy);
    return !store_lacks_tag(pipeline->store, &tag);
}

/* Tasks */

static struct key key_of_task(struct span id)
{
    struct buf scratch = {0};
    struct key key = KEY_OF(js_text(id, &scratch));
    buf_free(&scratch);
    return key;
}

/* The taskId if the reply is the handle of a task; else absent. */
static struct span task_id_of(const struct upstream_reply *reply)
{
    struct span result = reply->text;
    if (reply->kind != REPLY_RESULT || result.n > HANDLE_MAX)
        return SPAN_NONE;
    bool is_flat = js_is(js_get(result, "resultType"), "task"); /* as 2026-07-28 has it */
    struct span id = js_get(is_flat ? result : js_get(result, "task"), "taskId");
    return js_type(id) == JS_STRING ? id : SPAN_NONE;
}

static void add_task(struct running_writes *writes, struct write_group *group,
                     struct policy *policy, struct span id)
{
    if (writes->task_count == TASKS_MAX) { /* its end will go unnoticed, so its time has to pass */
        struct write_task *dropped = writes->tasks;
        dropped->group->until_ms = MAX(dropped->group->until_ms, dropped->until_ms);
        forget_task(writes, dropped);
    }
    writes->tasks = xrealloc(writes->tasks, (writes->task_count + 1) * sizeof *writes->tasks);
    writes->tasks[writes->task_count++] =
        (struct write_task){key_of_task(id), policy_ref(policy), group, loop_now_ms() + TASK_MS};
}

static struct write_task *find_task(struct running_writes *writes, struct span id)
{
    struct key key = key_of_task(id);
    for (size_t i = 0; i < writes->task_count; i++)
        if (memcmp(&writes->tasks[i].id, &key, sizeof key) == 0)
            return &writes->tasks[i];
    return NULL;
}

/* Reads the reply to a request that may be about a task. */
static void follow_task(struct running_writes *writes, struct flight *flight)
{
    const struct request *request = &flight->request;
    if (writes->task_count == 0 || flight->reply.kind == REPLY_FAILURE ||
        !span_starts(request->method, "tasks/"))
        return;
    struct write_task *task = find_task(writes, js_get(request->params, "taskId"));
    if (task == NULL)
        return;
    struct span status = js_get(flight->reply.text, "status");
    if (span_is(request->method, "tasks/result") || js_is(status, "completed") ||
        js_is(status, "failed") || js_is(status, "cancelled")) {
        struct policy *policy = policy_ref(task->policy);
        task->until_ms = js_is(status, "cancelled") ? loop_now_ms() + ABANDONED_MS : 0;
        publish_and_invalidate(writes, flight, policy);
        policy_unref(policy);
    } else if (status.n > 0) {
        task->until_ms = loop_now_ms() + TASK_MS;
    }
}

/* Hooks */

/* A child ends with its proxy or its pipe, but a server at a URL goes on. */
static bool is_remote(const struct flight *flight)
{
    return flight->request.policy->settings->config->upstream.url != NULL;
}

static void refuse_under_intent(struct pipeline *pipeline, struct flight *flight)
{
    struct buf tags = {0};
    policy_list_tags(flight->request.policy, &tags);
    if (store_has_intent(pipeline->store, (const struct key *)tags.p, tags.n / sizeof(struct key)))
        flight_refuse(flight, NOT_STORED_INVALIDATED);
    buf_free(&tags);
}

static bool is_write(const struct flight *flight)
{
    return flight->request.origin != ORIGIN_PROXY &&
           rule_invalidates(&flight->request.policy->rule);
}

static enum hook_result await_commit(struct flight *flight)
{
    store_invalidate(flight->pipeline->store, NULL, barrier_on_stored,
                     barrier_new(&flight->wait, ASK_WAIT_MS, NULL, NULL));
    return HOOK_WAIT;
}

static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    struct running_writes *writes = writes_of(feature);
    const struct policy *policy = flight->request.policy;
    bool must_commit = false;
    if (flight->write.storage == STORE_BY_KEY && !flight->write.as_fallback) {
        refuse_under_intent(feature->pipeline, flight);
        /* A flight without a leader has to ask while its caller's session is still there. */
        must_commit = request_is_tool(&flight->request) &&
                      announce_caching(feature->pipeline->store, policy) && flight->leader != NULL;
    }
    if (is_write(flight) && may_be_cached(writes, policy)) {
        assert(flight->slots[feature->slot].pointer == NULL);
        struct write_group *group = group_for(writes, policy);
        flight->slots[feature->slot].pointer = group;
        group->flights++;
        publish_and_invalidate(writes, flight, policy);
        must_commit |= is_remote(flight);
    }
    return must_commit ? await_commit(flight) : HOOK_GO_ON;
}

/* Only its answer says whether a resource is cached. A list has notifications of its own. */
static void on_store(struct feature *feature, struct flight *flight, struct barrier *barrier)
{
    (void)barrier;
    const struct policy *policy = flight->request.policy;
    bool is_by_key = flight->write.storage == STORE_BY_KEY;
    writes_of(feature)->may_have_entries |= is_by_key || policy->method == NULL;
    if (is_by_key && span_is(flight->request.method, "resources/read"))
        announce_caching(feature->pipeline->store, policy);
}

/* The flight awaits its write no longer. One that goes on gets intents even if nothing is cached,
 * since nobody will look again when it ends. */
static void end_write(struct feature *feature, struct flight *flight, bool may_go_on,
                      struct span task_id)
{
    struct running_writes *writes = writes_of(feature);
    struct policy *policy = flight->request.policy;
    struct write_group *group = flight->slots[feature->slot].pointer;
    flight->slots[feature->slot].pointer = NULL;
    if (group != NULL)
        group->flights--;
    else if (may_go_on || task_id.n > 0 || may_be_cached(writes, policy))
        group = group_for(writes, policy);
    else
        return;
    if (may_go_on)
        group->until_ms = MAX(group->until_ms, loop_now_ms() + ABANDONED_MS);
    if (task_id.n > 0)
        add_task(writes, group, policy, task_id);
    publish_and_invalidate(writes, flight, policy);
}

static void after_reply(struct feature *feature, struct flight *flight)
{
    const struct upstream_reply *reply = &flight->reply;
    /* The connection may have broken, or a gateway's. Retry-After says that the call was not taken.
     */
    bool is_unanswered = (reply->kind == REPLY_FAILURE || reply->kind == REPLY_BODY) &&
                         reply->status >= 502 && reply->retry_after_s == 0;
    if (is_write(flight))
        end_write(feature, flight, is_unanswered && is_remote(flight), task_id_of(reply));
    follow_task(writes_of(feature), flight);
}

static void on_cancelled(struct feature *feature, struct flight *flight)
{
    if (is_write(flight))
        end_write(feature, flight, true, SPAN_NONE);
}

/* It may have ended before it asked. */
static void on_flight_freed(struct feature *feature, struct flight *flight)
{
    if (flight->slots[feature->slot].pointer != NULL)
        end_write(feature, flight, false, SPAN_NONE);
}

static void configure(struct feature *feature, struct settings *settings)
{
    const struct pipeline *pipeline = feature->pipeline;
    bool caches_tools = rule_any_ttl(settings->config);
    writes_of(feature)->caches_tools = caches_tools || pipeline->hooks.intents != 0;
    if (caches_tools) /* now, so that no call has to wait for it */
        announce_caching(pipeline->store, pipeline->registry->method_policies[0]);
}

static void stop(struct feature *feature)
{
    timer_free(writes_of(feature)->timer);
    writes_of(feature)->timer = NULL;
}

static void free_feature(struct feature *feature)
{
    struct running_writes *writes = writes_of(feature);
    timer_free(writes->timer);
    while (writes->task_count > 0)
        forget_task(writes, writes->tasks);
    for (struct write_group *group, *next = LIST_FIRST(&writes->groups); (group = next) != NULL;) {
        next = LIST_NEXT(group, link);
        free_group(group);
    }
    free(writes->tasks);
}

void running_writes_add(struct pipeline *pipeline)
{
    struct running_writes *writes = xmalloc(sizeof *writes);
    *writes = (struct running_writes){{.before_ask = before_ask,
                                       .cancelled = on_cancelled,
                                       .after_reply = after_reply,
                                       .store = on_store,
                                       .flight_freed = on_flight_freed,
                                       .configure = configure,
                                       .stop = stop,
                                       .free = free_feature},
                                      .timer = timer_new(publish, writes),
                                      .may_have_entries = true};
    pipeline_add(pipeline, &writes->feature);
}
