/* Work that grows with its input. Large inputs go to the worker pool, and small ones stay here. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool work_is_large(size_t size)
{
    return size >= 32 << 10;
}

/* Runs `work`, and then `done` on the loop thread. Neither runs before this returns; for a small
 * `size`, both run at the end of this turn of the loop. Call it on the loop thread. */
void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context);

/* Runs the loop until all work is done. */
void work_finish(void);
