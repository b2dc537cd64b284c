/*
 * What the upstream has said with Retry-After. A limit usually belongs to a credential, so each
 * identity (a caller's forwarded headers) has its own pause. No I/O.
 */
#pragma once

#include <stdint.h>

#include "base/span.h"

/* {0} has none. */
struct pauses {
    struct pause {
        uint64_t identity; /* a hash */
        uint64_t until_ms;
        int status; /* 429 or 503 */
    } items[64];
};

/* When all are in use, it replaces the one that ends first. */
void pauses_add(struct pauses *pauses, struct span identity, int status, uint64_t seconds,
                uint64_t now_ms);

/* The seconds left, rounded up, and the status that came with them; or 0. */
unsigned pauses_left(const struct pauses *pauses, struct span identity, uint64_t now_ms,
                     int *status);
