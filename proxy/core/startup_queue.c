#include "proxy/core/startup_queue.h"

#include "proxy/core/core.h"
#include "proxy/core/deliver.h"
#include "proxy/loop/timer.h"

enum { SWEEP_MS = 50 };

/* Takes the first call out. Going round by count is safe whatever the calls' callbacks do. */
static struct call *take_first(struct startup_queue *startup_queue)
{
    struct call *call = TAILQ_FIRST(&startup_queue->calls);
    if (call != NULL)
        startup_queue_leave(startup_queue, call);
    return call;
}

static void put_last(struct startup_queue *startup_queue, struct call *call)
{
    call->state = CALL_IN_LOBBY;
    TAILQ_INSERT_TAIL(&startup_queue->calls, call, link);
    if (startup_queue->count++ == 0)
        timer_start(startup_queue->timer, SWEEP_MS);
}

static void on_sweep(void *context)
{
    struct startup_queue *startup_queue = context;
    struct call *call;
    for (size_t left = startup_queue->count; left > 0 && (call = take_first(startup_queue)) != NULL;
         left--) {
        if (loop_now_ms() < call->deadline_ms)
            put_last(startup_queue, call);
        else
            deliver_failure(call, 504, SPAN("the upstream was not ready within the timeout"),
                            SPAN_NONE);
    }
    if (startup_queue->count > 0)
        timer_start(startup_queue->timer, SWEEP_MS);
}

void startup_queue_init(struct startup_queue *startup_queue)
{
    *startup_queue = (struct startup_queue){.timer = timer_new(on_sweep, startup_queue)};
    TAILQ_INIT(&startup_queue->calls);
}

void startup_queue_free(struct startup_queue *startup_queue)
{
    timer_free(startup_queue->timer);
}

void startup_queue_enter(struct startup_queue *startup_queue, struct call *call)
{
    const struct upstream_config *limits = &call->core->settings->config->upstream;
    if (startup_queue->count < limits->max_concurrent + limits->max_queued)
        put_last(startup_queue, call);
    else
        deliver_failure(call, 503, SPAN("more calls are waiting than max_queued allows"),
                        SPAN_NONE);
}

void startup_queue_leave(struct startup_queue *startup_queue, struct call *call)
{
    TAILQ_REMOVE(&startup_queue->calls, call, link);
    startup_queue->count--;
    call->state = CALL_RUNNING;
}

void startup_queue_wake(struct startup_queue *startup_queue)
{
    struct call *call;
    for (size_t left = startup_queue->count; left > 0 && (call = take_first(startup_queue)) != NULL;
         left--)
        call_resume(call);
}
