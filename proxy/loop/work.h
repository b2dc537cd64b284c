/*
 * Work that grows with its input. Large inputs go to the worker pool, and small ones stay here.
 *
 * Jobs of about the same size start in order. The largest may use only some of the pool's threads,
 * so a smaller job never waits for a queue of them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define WORK_LARGE ((size_t)32 << 10)

static inline bool work_is_large(size_t size)
{
    return size >= WORK_LARGE;
}

/* The size to give for a job that only copies this much, which is far quicker than parsing it. */
static inline size_t work_cost_of_copy(size_t size)
{
    return WORK_LARGE + size / 16;
}

/* Runs `work`, and then `done` on the loop thread. Neither runs before this returns; for a small
 * `size`, both run before the loop next waits. Call it on the loop thread. */
void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context);

/* Runs the loop until all work is done. */
void work_finish(void);
