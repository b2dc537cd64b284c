/*
 * Whose each 2025-11-25 task is. The upstream takes a connection for one client, so on a shared one
 * it is for us to keep the clients' tasks apart. And a task's progress outlives its request.
 */
#pragma once

#include <sys/queue.h>

#include "base/table.h"
#include "proxy/upstream/caller.h"

struct task_owner {
    struct upstream_session *session; /* NULL if the client had none, or has ended it */
    struct buf progress_token;        /* the client's, as JSON; or empty */

    /* Private. */
    struct buf id;
    uint64_t our_token;
    struct table_node id_node, token_node;
    TAILQ_ENTRY(task_owner) entry;
};

struct task_owners {
    struct table by_id, by_token;
    TAILQ_HEAD(, task_owner) by_age;
    uint64_t kept_until_ms; /* when the last task's ttl ends, or it is an hour old */
};

void task_owners_init(struct task_owners *owners);
void task_owners_free(struct task_owners *owners);

/* Records the task if `result` is a CreateTaskResult. `our_token` is the progress token that the
 * upstream got with the request. Beyond 4,096 tasks the oldest is forgotten. */
void task_owners_add(struct task_owners *owners, const struct upstream_request *request,
                     uint64_t our_token, struct span result);

/* By a taskId as JSON, and by the progress token that the upstream knows. NULL if unknown. */
struct task_owner *task_owner_by_id(const struct task_owners *owners, struct span id);
struct task_owner *task_owner_by_token(const struct task_owners *owners, uint64_t our_token);

void task_owners_end_session(struct task_owners *owners, const struct upstream_session *session);

/* Writes a result of tasks/list with the tasks of this session alone; with none, for NULL. */
void task_owners_filter(const struct task_owners *owners, const struct upstream_session *session,
                        struct span result, struct buf *out);
