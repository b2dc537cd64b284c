#include "proxy/frontend/mcp/task.h"

#include "json/json.h"

enum { TASKS_MAX = 4096, ID_MAX_BYTES = 1024 };

struct task {
    struct buf id, tool;
    const struct client *client;
    struct table_node node;
    STAILQ_ENTRY(task) link;
};

void tasks_init(struct tasks *tasks)
{
    STAILQ_INIT(&tasks->by_age);
}

static void forget_oldest(struct tasks *tasks)
{
    struct task *task = STAILQ_FIRST(&tasks->by_age);
    STAILQ_REMOVE_HEAD(&tasks->by_age, link);
    table_remove(&tasks->by_id, &task->node);
    buf_free(&task->id);
    buf_free(&task->tool);
    free(task);
}

void tasks_free(struct tasks *tasks)
{
    while (!STAILQ_EMPTY(&tasks->by_age))
        forget_oldest(tasks);
    table_free(&tasks->by_id);
}

static struct task *find(const struct tasks *tasks, struct span id)
{
    struct buf scratch = {0};
    struct span text = js_text(id, &scratch);
    struct table_node *node = text.n > 0 ? table_find(&tasks->by_id, text) : NULL;
    buf_free(&scratch);
    return node != NULL ? CONTAINER_OF(node, struct task, node) : NULL;
}

void tasks_add(struct tasks *tasks, const struct client *client, struct span tool,
               struct span result)
{
    struct span nested = js_get(result, "task"); /* as 2025-11-25 has it */
    struct span id = js_get(nested.p != NULL ? nested : result, "taskId");
    if (js_type(id) != JS_STRING || id.n == 2 || id.n > ID_MAX_BYTES)
        return;
    struct task *task = find(tasks, id);
    if (task == NULL) {
        if (tasks->by_id.count == TASKS_MAX)
            forget_oldest(tasks);
        task = xcalloc(1, sizeof *task);
        js_unquote(&task->id, id);
        table_add(&tasks->by_id, &task->node, buf_span(&task->id));
        STAILQ_INSERT_TAIL(&tasks->by_age, task, link);
    }
    task->client = client;
    task->tool.n = 0;
    buf_add(&task->tool, tool);
}

static bool is_its_own(const struct tasks *tasks, const struct client *client, struct span id)
{
    const struct task *task = find(tasks, id);
    if (task == NULL)
        return !client_is_restricted(client);
    return task->client == client && client_may_call(client, buf_span(&task->tool));
}

/* Every member of a name is checked, since the upstream may read another of two than we would. */
static bool names_only_its_own(const struct tasks *tasks, const struct client *client,
                               struct span object)
{
    for (struct js_walk w = js_members(object); js_next(&w);) {
        if ((js_is(w.name, "taskId") && !is_its_own(tasks, client, w.value)) ||
            (js_is(w.name, "notifications") && !names_only_its_own(tasks, client, w.value)))
            return false;
        for (struct js_walk id = js_elements(js_is(w.name, "taskIds") ? w.value : SPAN_NONE);
             js_next(&id);)
            if (!is_its_own(tasks, client, id.value))
                return false;
    }
    return true;
}

bool tasks_allow(const struct tasks *tasks, const struct client *client, struct span method,
                 struct span params)
{
    return client == NULL ||
           (!span_starts(method, "tasks/") && !span_is(method, "subscriptions/listen")) ||
           names_only_its_own(tasks, client, params);
}

bool tasks_find_tool(const struct tasks *tasks, struct span params, struct buf *tool)
{
    const struct task *task = find(tasks, js_get(params, "taskId"));
    if (task != NULL)
        buf_add(tool, buf_span(&task->tool));
    return task != NULL;
}

struct span task_tool_result(struct span method, struct span result)
{
    if (span_is(method, "tasks/get"))
        result = js_get(result, "result");
    else if (!span_is(method, "tasks/result"))
        return SPAN_NONE;
    return js_type(result) == JS_OBJECT ? result : SPAN_NONE;
}
