/*
 * The account of memory that is held on behalf of clients, against `max_memory`. Every blob on the
 * heap is charged by itself; other buffers are charged by their owners. Charging never fails:
 * whoever is about to start large work asks memory_has_room() first. Safe on any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define MEMORY_SMALL (128 << 10) /* work below this size is never refused */
#define MEMORY_REFUSAL "The proxy holds as much for its clients as max_memory allows; retry shortly"

void memory_set_limit(size_t limit);
size_t memory_limit(void);
size_t memory_used(void);

void memory_charge(size_t size);
void memory_release(size_t size);

/* Makes an owner's charge, of which it keeps the amount in `charged`, equal to `size`. */
static inline void memory_recharge(size_t *charged, size_t size)
{
    if (size > *charged)
        memory_charge(size - *charged);
    else if (size < *charged)
        memory_release(*charged - size);
    *charged = size;
}

/*
 * Whether work that needs `size` more bytes may start, when `held` of those in use are already its
 * own. Small work always may. So may any work while little else is held, or an answer larger than
 * the limit could never be served.
 */
bool memory_has_room_beside(size_t held, size_t size);

static inline bool memory_has_room(size_t size)
{
    return memory_has_room_beside(0, size);
}

/* Whether the limit has been passed, so that even small buffers should not pile up. */
bool memory_is_full(void);
