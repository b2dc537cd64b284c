#include "proxy/core/lobby.h"

#include "proxy/core/core.h"
#include "proxy/core/deliver.h"
#include "proxy/loop/timer.h"

enum { SWEEP_MS = 50 };

/* Takes the first call out. Going round by count is safe whatever the calls' callbacks do. */
static struct call *take_first(struct lobby *lobby)
{
    struct call *call = TAILQ_FIRST(&lobby->calls);
    if (call != NULL)
        lobby_leave(lobby, call);
    return call;
}

static void put_last(struct lobby *lobby, struct call *call)
{
    call->state = CALL_IN_LOBBY;
    TAILQ_INSERT_TAIL(&lobby->calls, call, link);
    if (lobby->count++ == 0)
        timer_start(lobby->timer, SWEEP_MS);
}

static void on_sweep(void *context)
{
    struct lobby *lobby = context;
    struct call *call;
    for (size_t left = lobby->count; left > 0 && (call = take_first(lobby)) != NULL; left--) {
        if (loop_now_ms() < call->deadline_ms)
            put_last(lobby, call);
        else
            deliver_failure(call, 504, SPAN("the upstream was not ready within the timeout"),
                            SPAN_NONE);
    }
    if (lobby->count > 0)
        timer_start(lobby->timer, SWEEP_MS);
}

void lobby_init(struct lobby *lobby)
{
    *lobby = (struct lobby){.timer = timer_new(on_sweep, lobby)};
    TAILQ_INIT(&lobby->calls);
}

void lobby_free(struct lobby *lobby)
{
    timer_free(lobby->timer);
}

void lobby_enter(struct lobby *lobby, struct call *call)
{
    const struct upstream_config *limits = &call->core->settings->config->upstream;
    if (lobby->count < limits->max_concurrent + limits->max_queued)
        put_last(lobby, call);
    else
        deliver_failure(call, 503, SPAN("more calls are waiting than max_queued allows"),
                        SPAN_NONE);
}

void lobby_leave(struct lobby *lobby, struct call *call)
{
    TAILQ_REMOVE(&lobby->calls, call, link);
    lobby->count--;
    call->state = CALL_RUNNING;
}

void lobby_wake(struct lobby *lobby)
{
    struct call *call;
    for (size_t left = lobby->count; left > 0 && (call = take_first(lobby)) != NULL; left--)
        call_resume(call);
}
