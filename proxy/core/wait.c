#include "proxy/core/wait.h"

#include "base/alloc.h"
#include "proxy/loop/timer.h"

/* Queues */

enum { SWEEP_MS = 50 };

static void leave_queue(struct wait *wait)
{
    struct wait_queue *queue = wait->target;
    TAILQ_REMOVE(&queue->waits, wait, link);
    queue->count--;
}

/* Takes the first a counted number of times, since waking one may cancel any other. */
static void wake_until(struct wait_queue *queue, uint64_t deadline_ms, enum wait_result result)
{
    struct wait *wait;
    for (size_t left = queue->count; left > 0 && (wait = TAILQ_FIRST(&queue->waits)); left--) {
        TAILQ_REMOVE(&queue->waits, wait, link);
        if (wait->deadline_ms > deadline_ms) {
            TAILQ_INSERT_TAIL(&queue->waits, wait, link);
        } else {
            queue->count--;
            wait_wake(wait, result);
        }
    }
}

static void on_sweep(void *context)
{
    struct wait_queue *queue = context;
    wake_until(queue, loop_now_ms(), WAIT_TIMED_OUT);
    if (queue->count > 0)
        timer_start(queue->timer, SWEEP_MS);
}

void wait_queue_init(struct wait_queue *queue)
{
    *queue = (struct wait_queue){.timer = timer_new(on_sweep, queue)};
    TAILQ_INIT(&queue->waits);
}

void wait_queue_free(struct wait_queue *queue)
{
    assert(queue->count == 0);
    timer_free(queue->timer);
}

void wait_queue_add(struct wait_queue *queue, struct wait *wait)
{
    wait_begin(wait, leave_queue, queue);
    TAILQ_INSERT_TAIL(&queue->waits, wait, link);
    if (queue->count++ == 0)
        timer_start(queue->timer, SWEEP_MS);
}

void wait_queue_wake(struct wait_queue *queue)
{
    wake_until(queue, UINT64_MAX, WAIT_DONE);
}

/* Barriers */

static void leave_barrier(struct wait *wait)
{
    ((struct barrier *)wait->target)->wait = NULL;
}

static void open_barrier(void *context)
{
    struct barrier *barrier = context;
    struct wait *wait = barrier->wait;
    barrier->wait = NULL;
    if (wait != NULL)
        wait_wake(wait, barrier->result);
}

struct barrier *barrier_new(struct wait *wait, uint64_t timeout_ms, void (*release)(void *context),
                            void *context)
{
    struct barrier *barrier = xmalloc(sizeof *barrier);
    *barrier = (struct barrier){1,       wait,   WAIT_TIMED_OUT, timer_new(open_barrier, barrier),
                                release, context};
    timer_start(barrier->timer, timeout_ms);
    if (wait != NULL)
        wait_begin(wait, leave_barrier, barrier);
    return barrier;
}

void barrier_on_done(void *context)
{
    struct barrier *barrier = context;
    assert(barrier->pending > 0);
    if (--barrier->pending > 0)
        return;
    open_barrier(barrier);
    if (barrier->release != NULL)
        barrier->release(barrier->context);
    timer_free(barrier->timer);
    free(barrier);
}

void barrier_on_stored(void *context, bool is_stored)
{
    ((struct barrier *)context)->result = is_stored ? WAIT_DONE : WAIT_FAILED;
    barrier_on_done(context);
}
