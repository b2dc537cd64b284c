/* The lobby: calls that wait until we know their tool, or what has changed while we were stopped.
 */
#pragma once

#include "proxy/core/call.h"

struct startup_queue {
    struct calls calls;
    size_t count;
    struct timer *timer;
};

void startup_queue_init(struct startup_queue *startup_queue);
void startup_queue_free(struct startup_queue *startup_queue);

void startup_queue_enter(struct startup_queue *startup_queue, struct call *call);
void startup_queue_leave(struct startup_queue *startup_queue, struct call *call);

/* Resumes every call, in the order in which they came. */
void startup_queue_wake(struct startup_queue *startup_queue);
