#include "cache/change.h"

#include <sodium.h>
#include <sys/param.h>

#include "cache/directory.h"

/* Beside its own bytes, a frame may take the rest of a page and split one in each table. */
enum { EXTRA_PAGES = 4 };
/* A page that a transaction frees can be used again by the second one after it. */
enum { SPARE_PAGES_MIN = 32, QUARTERS = 4 };

static int begin(void *context)
{
    struct txn *txn = &((struct change *)context)->txn;
    return mdb_txn_begin(txn->db->env, NULL, 0, &txn->mdb);
}

int change_begin(struct change *change)
{
    if (change->is_periodic && directory_is_outdated(&change->shared->options))
        return FAULT_REPLACED;
    return db_is_current(change->txn.db) ? fault_guard(begin, change) : FAULT_REPLACED;
}

/* Sets the bytes that the tables may take before `room` more are added. */
static int find_limit(struct change *change, uint64_t room, uint64_t *limit)
{
    uint64_t file_size = 0;
    int rc = db_preallocate(change->txn, room, change->shared->evictor.disk_is_full, &file_size);
    change->shared->evictor.disk_is_full = fault_is_lack_of_space(rc);
    *limit = change->max_size;
    if (change->shared->evictor.disk_is_full) {
        if (room > file_size / 2)
            return rc;
        /* What stays free is for copies of changed pages, and for frames that need a run. */
        uint64_t spare = MAX(file_size / QUARTERS, SPARE_PAGES_MIN * change->txn.db->page_size);
        *limit = MIN(*limit, file_size - MIN(spare, file_size - file_size / QUARTERS));
    }
    *limit -= *limit / QUARTERS * change->retries;
    *limit -= MIN(room, *limit);
    return 0;
}

/* What was computed from an answer is kept as an older answer to its call, so that a purge of
 * that key removes both. */
static int join_source(struct change *change)
{
    struct frame *frame = change->frame, source;
    int rc = tables_get_id(change->txn, frame->entry.source_id, &source);
    change->was_purged = rc == MDB_NOTFOUND;
    if (rc == 0 && source.role != FRAME_KEYLESS) {
        frame->role = FRAME_SUPERSEDED;
        frame->key = source.key;
    }
    return change->was_purged ? 0 : rc;
}

static int add_frame(struct change *change)
{
    struct frame *frame = change->frame;
    int rc = frame->entry.source_id != 0 ? join_source(change) : 0;
    if (frame->role == FRAME_CURRENT && frame->entry.next_purge != 0)
        rc = purge_log_selects(change->txn, frame->entry.next_purge, frame, &change->was_purged);
    if (rc != 0 || change->was_purged)
        return rc;
    uint64_t limit;
    rc = find_limit(change, frame_size(frame) + EXTRA_PAGES * change->txn.db->page_size, &limit);
    if (rc == 0)
        rc = evict_batch(&change->shared->evictor, change->txn, limit, false, &change->evicted);
    change->complete = change->evicted.removed == 0;
    if (rc != 0 || !change->complete)
        return rc;
    frame_set_checksums(frame);
    return tables_add(change->txn, frame);
}

/* It is logged as a purge, so that no call that is under way brings the answer back. */
static int remove_frame(struct change *change)
{
    const struct key *key = &change->frame->key;
    struct frame frame;
    char digits[2 * sizeof *key + 1];
    sodium_bin2hex(digits, sizeof digits, key->bytes, sizeof *key);
    int rc = tables_get(change->txn, key, &frame);
    if (rc == MDB_NOTFOUND && !change->is_purge)
        return 0;
    if (rc == 0 || rc == MDB_NOTFOUND)
        rc = rc == 0 ? tables_remove(change->txn, &frame) : 0;
    return rc != 0 ? rc : purge_log_add(change->txn, &(struct selection){.key = digits});
}

/* In this order, an invalidation is never committed before an intent that was set before it. */
static int invalidate(struct change *change)
{
    if (intents_exist(&change->shared->intents))
        directory_note_unsynced(change->txn.db->dir);
    int rc = invalidations_write(&change->shared->invalidations, change->txn);
    return rc != 0 ? rc : intents_write(&change->shared->intents, change->txn);
}

static int sweep(struct change *change)
{
    int rc = evict_batch(&change->shared->evictor, change->txn, change->max_size, true,
                         &change->evicted);
    change->complete = change->evicted.removed == 0;
    return rc;
}

static int make(void *context)
{
    struct change *change = context;
    /* A killed reader keeps its slot, and no page freed since could be used again. This costs a
     * system call for each other process. */
    mdb_reader_check(change->txn.db->env, NULL);
    if (change->invalidates)
        return db_finish(change->txn, invalidate(change));
    if (change->scan != NULL)
        return scan_step(change->scan, change->txn, change->shared->evictor.disk_is_full);
    if (change->frame == NULL)
        return db_finish(change->txn, sweep(change));
    bool is_removal = change->frame->entry.id == 0;
    return db_finish(change->txn, is_removal ? remove_frame(change) : add_frame(change));
}

int change_make(struct change *change)
{
    size_t txn_id = mdb_txn_id(change->txn.mdb);
    change->complete = true;
    int rc = fault_guard(make, change);
    if (change->invalidates)
        invalidations_settle(&change->shared->invalidations, rc == 0 ? txn_id : 0);
    change->shared->evictor.disk_is_full |= fault_is_lack_of_space(rc);
    if (change->shared->evictor.disk_is_full)
        reports_add(&change->shared->reports, CAUSE_DISK_FULL,
                    "the store in %s cannot grow, for lack of disk space or a limit on file size; "
                    "entries are evicted to make room",
                    change->txn.db->dir);
    return rc;
}

bool change_lacks_room(int rc)
{
    return rc == MDB_MAP_FULL || fault_is_lack_of_space(rc);
}
