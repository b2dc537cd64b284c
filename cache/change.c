#include "cache/change.h"

#include <sys/param.h>

/* Beside its own bytes, a frame may take the rest of a page and split one in each table. */
enum { EXTRA_PAGES = 4 };

static int begin(void *context)
{
    struct txn *txn = &((struct change *)context)->txn;
    return mdb_txn_begin(txn->db->env, NULL, 0, &txn->mdb);
}

int change_begin(struct change *change)
{
    return db_is_current(change->txn.db) ? fault_guard(begin, change) : FAULT_REPLACED;
}

static int evict_and_add(struct change *change)
{
    struct frame *frame = change->frame;
    uint64_t room = frame != NULL ? frame_size(frame) + EXTRA_PAGES * change->txn.db->page_size : 0;
    uint64_t limit = change->limit - MIN(room, change->limit);
    int rc = evict_batch(change->evictor, change->txn, limit, frame == NULL, &change->evicted);
    change->complete = change->evicted.removed == 0;
    if (rc != 0 || !change->complete || frame == NULL)
        return rc;
    frame_set_checksums(frame);
    return tables_add(change->txn, frame);
}

static int make(void *context)
{
    struct change *change = context;
    /* A killed reader keeps its slot, and no page freed since could be used again. This costs a
     * system call for each other process. */
    mdb_reader_check(change->txn.db->env, NULL);
    if (change->invalidations != NULL)
        return db_finish(change->txn, invalidations_write(change->invalidations, change->txn));
    return db_finish(change->txn, evict_and_add(change));
}

int change_make(struct change *change)
{
    size_t txn_id = mdb_txn_id(change->txn.mdb);
    change->complete = true;
    int rc = fault_guard(make, change);
    if (change->invalidations != NULL)
        invalidations_settle(change->invalidations, rc == 0 ? txn_id : 0);
    return rc;
}
