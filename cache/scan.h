/* Visiting or purging the selected frames, in steps that each keep a transaction short. */
#pragma once

#include "cache/selection.h"

struct scan {
    struct selection selection;
    bool purges;
    /* Unless it purges: gets each selected answer, in no order. It must be quick, and may read the
     * frame's endpoint but no part. In the proxy it runs on the writer thread. */
    void (*visit)(void *context, const struct frame *frame);
    void *context;

    /* Progress; start with zeros. */
    uint64_t last_id;
    uint64_t purged; /* listed entries, in the steps that were committed */
    bool is_logged, finished;
};

/* Runs one step in `txn`, and commits or aborts that. A purge first writes itself to the log, and
 * with `disk_is_full` removes one frame a step. Call it under fault_guard(). */
int scan_step(struct scan *scan, struct txn txn, bool disk_is_full);

/* Visits all that is left in `txn`, which may be read-only. Call it under fault_guard(). */
int scan_visit_all(struct scan *scan, struct txn txn);
