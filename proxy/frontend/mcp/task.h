/* Which tool began each recent task, so that its result can be normalized by that tool's rule, and
 * which client, so that no other can reach it. */
#pragma once

#include <sys/queue.h>

#include "base/buf.h"
#include "base/table.h"
#include "proxy/core/policy/client.h"

struct tasks {
    struct table by_id;
    STAILQ_HEAD(, task) by_age;
};

void tasks_init(struct tasks *tasks);
void tasks_free(struct tasks *tasks);

/* Remembers the tool if its result is the handle of a task. */
void tasks_add(struct tasks *tasks, const struct client *client, struct span tool,
               struct span result);

/* False if the request names a task that is another client's, or whose tool this one may not call.
 * A task that is not remembered is refused to clients that have an `allow` list. */
bool tasks_allow(const struct tasks *tasks, const struct client *client, struct span method,
                 struct span params);

/* Writes the name of the tool behind a request's `taskId`. False if it is not known. */
bool tasks_find_tool(const struct tasks *tasks, struct span params, struct buf *tool);

/* The tool's own result within the result of tasks/result or tasks/get; else absent. */
struct span task_tool_result(struct span method, struct span result);
