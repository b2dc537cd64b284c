#include "proxy/core/health_check.h"

#include <stddef.h>

#include "proxy/loop/timer.h"

enum { NUDGE_INTERVAL_MS = 1000 };

void health_check_wait(struct health_check *check, struct health_wait *wait)
{
    wait->number = ++check->last_number;
    TAILQ_INSERT_TAIL(&check->waits, wait, link);
    check->poll(check->context);
}

void health_check_cancel(struct health_check *check, struct health_wait *wait)
{
    TAILQ_REMOVE(&check->waits, wait, link);
}

void health_check_nudge(struct health_check *check)
{
    if (loop_now_ms() - check->nudged_ms >= NUDGE_INTERVAL_MS) {
        check->nudged_ms = loop_now_ms();
        check->poll(check->context);
    }
}

void health_check_report(struct health_check *check, uint64_t number, bool is_healthy)
{
    for (struct health_wait *w; (w = TAILQ_FIRST(&check->waits)) != NULL && w->number <= number;) {
        health_check_cancel(check, w);
        w->done(w, is_healthy);
    }
}
