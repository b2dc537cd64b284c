/* One write transaction. Each is small, since other processes wait for the lock meanwhile. */
#pragma once

#include "cache/evict.h"
#include "cache/scan.h"
#include "cache/tags.h"

struct change {
    struct txn txn;
    struct evictor *evictor;

    /* The first of these that is not NULL is written. With none, the change only evicts. */
    struct invalidations *invalidations;
    struct scan *scan;
    struct frame *frame;
    uint64_t max_size;
    unsigned retries; /* each first clears another quarter of the space */

    /* Results */
    bool complete;   /* false if another change must follow */
    bool was_purged; /* the frame was refused: a purge since its call began selects it */
    struct eviction_counts evicted;
};

/* Waits for the write lock of `txn.db`. Both functions call fault_guard() themselves. */
int change_begin(struct change *change);

/* Commits or aborts. After FAULT_CRASHED it can do neither, and only the end of the thread
 * releases the lock. */
int change_make(struct change *change);
