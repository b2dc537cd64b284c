/* Chooses the frames to evict: expired ones first, then those idle longest in a sample. */
#pragma once

#include <stdatomic.h>

#include "cache/tables.h"

/* The time of each frame's last use is kept in memory, so that a hit writes nothing. Frames that
 * hash to the same slot overwrite each other's time, which only makes eviction less accurate. */
#define USE_SLOT_BITS 16

struct evictor {
    _Atomic uint64_t uses[1 << USE_SLOT_BITS];

    /* Writer thread only */
    uint64_t hand;     /* the id at which the last sample ended */
    bool disk_is_full; /* the file cannot grow, so a transaction must change few pages */
};

/* On any thread. */
void evict_note_use(struct evictor *evictor, uint64_t id);

struct eviction_counts {
    unsigned removed, for_room;
};

/* Removes frames while the tables take more than `limit` bytes, and with `sweep` also those that no
 * cursor can reach. Stops after a small batch, to keep the transaction short. Needs fault_guard. */
int evict_batch(struct evictor *evictor, struct txn txn, uint64_t limit, bool sweep,
                struct eviction_counts *counts);
