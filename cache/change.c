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
    return db_is_in_place(change->txn.db) ? fault_guard(begin, change) : FAULT_REPLACED;
}

static int add_frame(struct change *change)
{
    uint64_t room = frame_size(change->frame) + EXTRA_PAGES * change->txn.db->page_size;
    uint64_t limit = change->limit - MIN(room, change->limit);
    int rc = evict_down_to(change->evictor, change->txn, limit, &change->evicted);
    change->complete = change->evicted == 0;
    if (rc != 0 || !change->complete)
        return rc;
    frame_seal(change->frame);
    return tables_add(change->txn, change->frame);
}

static int tidy(struct change *change)
{
    unsigned dead;
    int rc = evict_dead(change->txn, &dead);
    if (rc == 0)
        rc = evict_down_to(change->evictor, change->txn, change->limit, &change->evicted);
    change->complete = dead + change->evicted == 0;
    return rc;
}

static int make(void *context)
{
    struct change *change = context;
    /* A killed reader keeps its slot, and no page freed since could be used again. This costs a
     * system call for each other process. */
    mdb_reader_check(change->txn.db->env, NULL);
    if (change->moves != NULL)
        return db_finish(change->txn, moves_write(change->moves, change->txn));
    return db_finish(change->txn, change->frame != NULL ? add_frame(change) : tidy(change));
}

int change_make(struct change *change)
{
    size_t txn_id = mdb_txn_id(change->txn.mdb);
    change->complete = true;
    int rc = fault_guard(make, change);
    if (change->moves != NULL)
        moves_settle(change->moves, rc == 0 ? txn_id : 0);
    if (rc != 0)
        change->evicted = 0;
    return rc;
}
