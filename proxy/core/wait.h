/*
 * A call, or a flight, waits for one thing at a time. Whoever it waits for gets its struct wait,
 * and either wakes it once, later, with a result, or has its `cancel` run.
 */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

enum wait_result {
    WAIT_NONE, /* there is no result yet */
    WAIT_DONE,
    WAIT_FAILED,
    WAIT_TIMED_OUT,
    WAIT_NO_MEMORY, /* max_memory has no room for the work */
    WAIT_ASK_ALONE, /* the flight's answer will be for its first caller only */
};

struct wait {
    /* The owner sets these. */
    void (*wake)(struct wait *wait);
    struct request *request; /* for which it waits */
    uint64_t deadline_ms;    /* by loop_now_ms(); kept by a queue or a flight */
    uint64_t timeout_ms;     /* what progress gives it anew */

    enum wait_result result;

    /* Whoever it waits for sets these. */
    void (*cancel)(struct wait *wait); /* NULL unless it is waiting; runs no callback */
    void *target;
    TAILQ_ENTRY(wait) link;
};

TAILQ_HEAD(waits, wait);

static inline void wait_begin(struct wait *wait, void (*cancel)(struct wait *wait), void *target)
{
    assert(wait->cancel == NULL);
    wait->result = WAIT_NONE;
    wait->cancel = cancel;
    wait->target = target;
}

/* The owner may free the wait before this returns. */
static inline void wait_wake(struct wait *wait, enum wait_result result)
{
    assert(wait->cancel != NULL && result != WAIT_NONE);
    wait->cancel = NULL;
    wait->result = result;
    wait->wake(wait);
}

/* Does nothing unless it is waiting. */
static inline void wait_cancel(struct wait *wait)
{
    void (*cancel)(struct wait *) = wait->cancel;
    wait->cancel = NULL;
    if (cancel != NULL)
        cancel(wait);
}

/* Waits that all end when something has changed, or each at its deadline. */
struct wait_queue {
    struct waits waits;
    size_t count;
    struct timer *timer;
};

void wait_queue_init(struct wait_queue *queue);
void wait_queue_free(struct wait_queue *queue);
void wait_queue_add(struct wait_queue *queue, struct wait *wait);

/* Wakes them in order. One that is added again meanwhile stays. */
void wait_queue_wake(struct wait_queue *queue);

/*
 * A wait for one write to the store, and for any others that go with it. It has a timeout, since
 * another process may hold the store's lock for any time. The result is that of the store's write.
 */
struct barrier {
    unsigned pending; /* whoever starts another write adds one */

    struct wait *wait; /* NULL once that waits no longer */
    enum wait_result result;
    struct timer *timer;
    void (*release)(void *context);
    void *context;
};

/* `wait` and `release` may be NULL. `release` runs when all writes have ended, however late. */
struct barrier *barrier_new(struct wait *wait, uint64_t timeout_ms, void (*release)(void *context),
                            void *context);

/* The callbacks for the store's write, and for each other one. `context` is the barrier. */
void barrier_on_stored(void *context, bool is_stored);
void barrier_on_done(void *context);
