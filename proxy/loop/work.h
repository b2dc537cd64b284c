/* Work that grows with its input: small inputs are done on the spot, large ones in the pool. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool work_is_large(size_t size)
{
    return size >= 32 << 10;
}

/* Runs `work`, then `done` on this thread: both before returning, unless `size` is large and this
 * is the loop thread. */
void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context);

/* Whether the pool holds no work of ours. */
bool work_is_idle(void);
