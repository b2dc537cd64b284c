#include "proxy/core/startup_queue.h"

#include "proxy/core/deliver.h"
#include "proxy/loop/timer.h"

enum { SWEEP_MS = 50 };

static void append(struct startup_queue *queue, struct call *call)
{
    call->state = CALL_QUEUED;
    TAILQ_INSERT_TAIL(&queue->calls, call, link);
    if (queue->count++ == 0)
        timer_start(queue->timer, SWEEP_MS);
}

/* Loops take the first call a counted number of times, since a callback may end any other call. */
static struct call *take_first(struct startup_queue *queue)
{
    struct call *call = TAILQ_FIRST(&queue->calls);
    if (call != NULL)
        startup_queue_remove(queue, call);
    return call;
}

static void on_sweep(void *context)
{
    struct startup_queue *queue = context;
    struct call *call;
    for (size_t left = queue->count; left > 0 && (call = take_first(queue)) != NULL; left--) {
        if (loop_now_ms() < call->deadline_ms)
            append(queue, call);
        else
            deliver_failure(call, 504, SPAN("the upstream was not ready within the timeout"));
        call_notify(call);
    }
    if (queue->count > 0)
        timer_start(queue->timer, SWEEP_MS);
}

void startup_queue_init(struct startup_queue *queue)
{
    *queue = (struct startup_queue){.timer = timer_new(on_sweep, queue)};
    TAILQ_INIT(&queue->calls);
}

void startup_queue_free(struct startup_queue *queue)
{
    timer_free(queue->timer);
}

void startup_queue_add(struct startup_queue *queue, struct call *call)
{
    const struct upstream_config *limits = &call->policy->settings->config->upstream;
    if (queue->count < limits->max_concurrent + limits->max_queued)
        append(queue, call);
    else
        deliver_failure(call, 503, SPAN("more calls are waiting than max_queued allows"));
}

void startup_queue_remove(struct startup_queue *queue, struct call *call)
{
    TAILQ_REMOVE(&queue->calls, call, link);
    queue->count--;
    call->state = CALL_RUNNING;
}

void startup_queue_run(struct startup_queue *queue, void (*run)(struct call *call))
{
    struct call *call;
    for (size_t left = queue->count; left > 0 && (call = take_first(queue)) != NULL; left--) {
        run(call);
        call_notify(call);
    }
}
