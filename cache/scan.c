#include "cache/scan.h"

#include "cache/tables.h"

enum { STEP_FRAMES = 256 };

/* Iterates by id, because a frame's storage key changes if it is replaced meanwhile. */
static int take_next(struct scan *scan, struct txn txn, bool *removed)
{
    struct frame frame;
    int rc = tables_next(txn, scan->last_id, &frame);
    scan->finished = rc == MDB_NOTFOUND;
    if (rc != 0)
        return scan->finished ? 0 : rc;
    scan->last_id = frame.entry.id;
    if (!selection_matches(&scan->selection, &frame))
        return 0;
    if (scan->purges) {
        scan->purged += frame_is_listed(&frame);
        *removed = true;
        return tables_remove(txn, &frame);
    }
    if (!frame_is_internal(&frame))
        scan->visit(scan->context, &frame);
    return 0;
}

int scan_step(struct scan *scan, struct txn txn, bool disk_is_full)
{
    struct scan next = *scan;
    bool wrote = scan->purges && !scan->is_logged;
    int rc = wrote ? purge_log_add(txn, &scan->selection) : 0;
    next.is_logged = true;
    for (size_t i = 0; rc == 0 && !next.finished && i < STEP_FRAMES && !(wrote && disk_is_full);
         i++)
        rc = take_next(&next, txn, &wrote);
    rc = db_finish(txn, rc);
    if (rc == 0)
        *scan = next;
    return rc;
}

int scan_visit_all(struct scan *scan, struct txn txn)
{
    int rc = 0;
    for (bool removed; rc == 0 && !scan->finished;)
        rc = take_next(scan, txn, &removed);
    return rc;
}
