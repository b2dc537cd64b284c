/* A rate limit, such as 5/m: that many at once, and then one for each fifth of a minute. */
#pragma once

#include <stdint.h>

#include "base/span.h"

struct rate {
    uint64_t count, period_us; /* {0}: no limit */
};

/* Reads COUNT/UNIT, where the unit is s, m, h or d. */
bool rate_read(struct rate *rate, struct span text);

/*
 * Takes one from a token bucket, whose whole state is the time at which it is full again (0 at
 * first). Returns 0, or if it is empty, the microseconds until it has one.
 */
uint64_t rate_take(struct rate rate, uint64_t *full_at_ns, uint64_t now_us);
