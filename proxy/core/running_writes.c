#include "proxy/core/running_writes.h"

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

void running_writes_add_task(struct running_writes *writes, struct policy *policy,
                             struct span result)
{
    if (result.n > HANDLE_MAX)
        return;
    bool is_flat = js_is(js_get(result, "resultType"), "task"); /* as 2026-07-28 has it */
    struct span id = js_get(is_flat ? result : js_get(result, "task"), "taskId");
    if (js_type(id) == JS_STRING)
        add(writes, policy, key_of_task(id), TASK_MS);
}

void running_writes_add_cancelled(struct running_writes *writes, struct policy *policy)
{
    add(writes, policy, (struct key){0}, CANCELLED_MS);
}

static struct running_write *find(struct running_writes *writes, struct span id)
{
    struct key task = key_of_task(id);
    for (size_t i = 0; i < writes->count; i++)
        if (memcmp(&writes->items[i].task, &task, sizeof task) == 0)
            return &writes->items[i];
    return NULL;
}

struct policy *running_writes_follow(struct running_writes *writes, const struct call *call,
                                     const struct upstream_reply *reply)
{
    if (writes->count == 0 || reply->kind == REPLY_FAILURE || !span_starts(call->method, "tasks/"))
        return NULL;
    struct running_write *write = find(writes, js_get(call->params, "taskId"));
    if (write == NULL)
        return NULL;
    struct policy *policy = write->policy;
    struct span status = js_get(reply->text, "status");
    if (span_is(call->method, "tasks/result") || js_is(status, "completed") ||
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

bool running_writes_affect(struct running_writes *writes, const char *endpoint)
{
    for (size_t i = writes->count; i-- > 0;) {
        if (writes->items[i].until_ms <= loop_now_ms())
            forget(writes, i);
        else if (invalidates(&writes->items[i].policy->rule, endpoint))
            return true;
    }
    return false;
}

void running_writes_free(struct running_writes *writes)
{
    while (writes->count > 0)
        forget(writes, 0);
    free(writes->items);
}
