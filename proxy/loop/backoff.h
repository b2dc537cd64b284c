/* How long to wait before trying again: not at all at first, then ever longer. {0} is fresh. */
#pragma once

#include "proxy/loop/timer.h"

struct backoff {
    uint64_t delay_ms;
    uint64_t up_since_ms; /* 0 unless the last try worked */
};

static inline void backoff_worked(struct backoff *backoff)
{
    backoff->up_since_ms = loop_now_ms();
}

/* What works only for a moment goes on backing off. */
static inline uint64_t backoff_failed(struct backoff *backoff, uint64_t max_ms)
{
    enum { FIRST_MS = 100, STEADY_MS = 5000 };
    bool was_steady = backoff->up_since_ms > 0 && loop_now_ms() - backoff->up_since_ms >= STEADY_MS;
    uint64_t delay = was_steady ? 0 : backoff->delay_ms;
    *backoff = (struct backoff){.delay_ms = delay > 0 ? 2 * delay : FIRST_MS};
    if (backoff->delay_ms > max_ms)
        backoff->delay_ms = max_ms;
    return delay;
}
