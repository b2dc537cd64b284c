/*
 * The latest 4,096 tasks: which tool began each, for whom, and where it runs. The upstream takes a
 * connection for one client, so on a shared one it is for us to keep the clients' tasks apart. No
 * I/O. {0} is empty.
 */
#pragma once

#include "proxy/upstream/caller.h"

struct task_record {
    struct upstream_task task;
    struct upstream_session *session; /* NULL if the client had none, or has ended it */
    uint64_t backend;                 /* the number of the primary backend of its client */
    uint64_t connection;              /* the number of the one that it runs on */
    uint64_t our_token;               /* the progress token that the upstream got */
    struct span progress_token;       /* the client's, as JSON; or absent */

    /* Private. */
    uint64_t id_hash;
    struct span id;
    struct buf bytes;
};

struct task_table {
    struct task_record *ring; /* allocated with the first task */
    size_t added;
};

/* `id` is a taskId as JSON. Copies the spans of `record`, and forgets the oldest of too many. */
void task_table_add(struct task_table *table, struct span id, struct task_record record);
void task_table_free(struct task_table *table);

/* Backends may use the same ids. With 0 for `backend`, this finds the latest task of any. */
const struct task_record *task_by_id(const struct task_table *table, uint64_t backend,
                                     struct span id);
const struct task_record *task_by_token(const struct task_table *table, uint64_t connection,
                                        uint64_t our_token);

void task_table_end_session(struct task_table *table, const struct upstream_session *session);
