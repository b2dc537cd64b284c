/* Which frames go when room is needed: the expired first, then the least useful. */
#pragma once

#include <stdatomic.h>

#include "cache/tables.h"

/* Uses are noted in memory, so that a hit writes nothing. Frames that share a slot displace each
 * other's notes, which costs only accuracy. */
#define USE_SLOT_BITS 16

struct evictor {
    _Atomic uint64_t uses[1 << USE_SLOT_BITS];
    uint64_t hand; /* the id at which the last sample ended; the writer's */
};

/* On any thread. */
void evict_note_use(struct evictor *evictor, uint64_t id);

/*
 * These need a guard. Each removes one small batch at most, so that the transaction stays short,
 * and says how many frames that was.
 */

/* Removes frames while the tables take more than `limit` bytes. */
int evict_down_to(struct evictor *evictor, struct txn txn, uint64_t limit, unsigned *count);

/* Removes frames that not even a cursor can reach any more. */
int evict_dead(struct txn txn, unsigned *count);
