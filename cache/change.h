/* One write transaction. Each is small, since other processes wait for the lock meanwhile. */
#pragma once

#include "cache/evict.h"
#include "cache/intents.h"
#include "cache/reports.h"
#include "cache/scan.h"
#include "cache/tags.h"

/* What both threads use. Each member does its own locking. */
struct shared {
    struct store_options options; /* owns its strings; `max_size` is the writer's alone */
    struct invalidations invalidations;
    struct intents intents;
    struct reports reports;
    struct evictor evictor;
};

struct change {
    struct txn txn;
    struct shared *shared;
    bool is_periodic; /* it comes once a second, and first looks whether the store is outdated */

    /* The first of these that is set is written. With none, the change only evicts. */
    bool invalidates; /* it writes this process's invalidations and intents */
    struct scan *scan;
    struct frame *frame;
    bool is_purge; /* as for store_remove() */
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

/* Whether a change that failed so may succeed after more evictions. */
bool change_lacks_room(int rc);
