/* Calls that cannot start yet, because the tool list or a watch's first poll is still on its way.
 */
#pragma once

#include "proxy/core/call.h"

struct startup_queue {
    struct calls calls;
    size_t count;
    struct timer *timer;
};

void startup_queue_init(struct startup_queue *queue);
void startup_queue_free(struct startup_queue *queue);

/* If the queue is full, the call is answered with 503. One that waits too long gets 504. */
void startup_queue_add(struct startup_queue *queue, struct call *call);
void startup_queue_remove(struct startup_queue *queue, struct call *call);

/* Takes out each call in order and hands it to `run`, which may add it again. */
void startup_queue_run(struct startup_queue *queue, void (*run)(struct call *call));
