#include "proxy/core/features/running_writes.h"

#include "proxy/core/entry/invalidation.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

enum {
    WRITES_MAX = 1024,
    HANDLE_MAX = 64 << 10,    /* a longer result is no handle, and is not searched for one */
    TASK_MS = 10 * 60 * 1000, /* after the last news of it */
    CANCELLED_MS = 30 * 1000, /* a server is free to ignore a cancellation */
};

struct running_write {
    struct policy *policy; /* a reference */
    struct key task;       /* the hash of its id, or zero */
    uint64_t until_ms;
};

struct running_writes {
    struct feature feature;
    struct running_write *items;
    size_t count;
};

static struct running_writes *writes_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct running_writes, feature);
}

static struct key key_of_task(struct span id)
{
    struct buf scratch = {0};
    struct key key = KEY_OF(js_text(id, &scratch));
    buf_free(&scratch);
    return key;
}

static void forget(struct running_writes *writes, size_t index)
{
    policy_unref(writes->items[index].policy);
    writes->items[index] = writes->items[--writes->count];
}

static void add(struct running_writes *writes, struct policy *policy, struct key task, uint64_t ms)
{
    if (writes->count == WRITES_MAX)
        forget(writes, 0);
    writes->items = xrealloc(writes->items, (writes->count + 1) * sizeof *writes->items);
    writes->items[writes->count++] =
        (struct running_write){policy_ref(policy), task, loop_now_ms() + ms};
}

/* Takes note if the result is the handle of a task. */
static void add_task(struct running_writes *writes, struct policy *policy, struct span result)
{
    if (result.n > HANDLE_MAX)
        return;
    bool is_flat = js_is(js_get(result, "resultType"), "task"); /* as 2026-07-28 has it */
    struct span id = js_get(is_flat ? result : js_get(result, "task"), "taskId");
    if (js_type(id) == JS_STRING)
        add(writes, policy, key_of_task(id), TASK_MS);
}

static struct running_write *find(struct running_writes *writes, struct span id)
{
    struct key task = key_of_task(id);
    for (size_t i = 0; i < writes->count; i++)
        if (memcmp(&writes->items[i].task, &task, sizeof task) == 0)
            return &writes->items[i];
    return NULL;
}

/* Reads the reply to a request about a task. If the task is a write and has ended, returns a
 * reference to its tool's policy; else NULL. */
static struct policy *follow_task(struct running_writes *writes, const struct request *request,
                                  const struct upstream_reply *reply)
{
    if (writes->count == 0 || reply->kind == REPLY_FAILURE ||
        !span_starts(request->method, "tasks/"))
        return NULL;
    struct running_write *write = find(writes, js_get(request->params, "taskId"));
    if (write == NULL)
        return NULL;
    struct policy *policy = write->policy;
    struct span status = js_get(reply->text, "status");
    if (span_is(request->method, "tasks/result") || js_is(status, "completed") ||
        js_is(status, "failed")) {
        policy_ref(policy);
        forget(writes, (size_t)(write - writes->items));
        return policy;
    }
    bool is_cancelled = js_is(status, "cancelled");
    if (status.n > 0)
        write->until_ms = loop_now_ms() + (is_cancelled ? CANCELLED_MS : TASK_MS);
    return is_cancelled ? policy_ref(policy) : NULL;
}

static bool invalidates(const struct rule *rule, const char *endpoint)
{
    for (size_t i = 0; i < rule->invalidates.count; i++)
        if (rule_name_matches(rule->invalidates.items[i], endpoint))
            return true;
    return rule->invalidates.count == 0;
}

static bool affects(struct running_writes *writes, const char *endpoint)
{
    for (size_t i = writes->count; i-- > 0;) {
        if (writes->items[i].until_ms <= loop_now_ms())
            forget(writes, i);
        else if (invalidates(&writes->items[i].policy->rule, endpoint))
            return true;
    }
    return false;
}

/* Hooks */

static bool is_write(const struct flight *flight)
{
    return flight->request.origin != ORIGIN_PROXY &&
           rule_invalidates(&flight->request.policy->rule);
}

static void invalidate(struct feature *feature, struct flight *flight)
{
    if (!is_write(flight))
        return;
    invalidate_for(feature->pipeline, flight->request.policy);
    flight->has_invalidated = true;
}

static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    invalidate(feature, flight);
    return HOOK_GO_ON;
}

static void on_cancelled(struct feature *feature, struct flight *flight)
{
    invalidate(feature, flight);
    if (is_write(flight))
        add(writes_of(feature), flight->request.policy, (struct key){0}, CANCELLED_MS);
}

static void after_reply(struct feature *feature, struct flight *flight)
{
    invalidate(feature, flight);
    if (is_write(flight) && flight->reply.kind == REPLY_RESULT)
        add_task(writes_of(feature), flight->request.policy, flight->reply.text);
    struct policy *ended = follow_task(writes_of(feature), &flight->request, &flight->reply);
    if (ended == NULL)
        return;
    invalidate_for(feature->pipeline, ended);
    flight->has_invalidated = true;
    policy_unref(ended);
}

static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    if (!flight->write.as_fallback && affects(writes_of(feature), flight->request.policy->name))
        flight_refuse(flight, NOT_STORED_WRITE_RUNNING);
    return HOOK_GO_ON;
}

static void free_feature(struct feature *feature)
{
    struct running_writes *writes = writes_of(feature);
    while (writes->count > 0)
        forget(writes, 0);
    free(writes->items);
    free(writes);
}

void running_writes_add(struct pipeline *pipeline)
{
    struct running_writes *writes = xmalloc(sizeof *writes);
    *writes = (struct running_writes){{.before_ask = before_ask,
                                       .timed_out = invalidate,
                                       .cancelled = on_cancelled,
                                       .after_reply = after_reply,
                                       .before_store = before_store,
                                       .free = free_feature}};
    pipeline_add(pipeline, &writes->feature);
}
