/*
 * Writes that the upstream may still be working on, though no flight waits for them: tasks, and
 * calls that were cancelled. They may take effect at any moment, so until they are known to be over
 * no answer that they would invalidate is stored. No I/O. {0} is an empty set.
 */
#pragma once

#include "proxy/core/call.h"

struct running_writes {
    struct running_write *items;
    size_t count;
};

/* Takes note if the result of a call to a tool that writes is the handle of a task. */
void running_writes_add_task(struct running_writes *writes, struct policy *policy,
                             struct span result);
void running_writes_add_cancelled(struct running_writes *writes, struct policy *policy);

/* Reads the reply to a request about a task. If the task is a write and has ended, returns a
 * reference to its tool's policy; else NULL. */
struct policy *running_writes_follow(struct running_writes *writes, const struct call *call,
                                     const struct upstream_reply *reply);

/* Whether one of them may change the answers of this endpoint. */
bool running_writes_affect(struct running_writes *writes, const char *endpoint);

void running_writes_free(struct running_writes *writes);
