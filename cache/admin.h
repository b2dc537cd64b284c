/*
 * Listing and purging a store from outside the proxy, which may be running. A directory
 * without a store is an empty one, and nothing is created. A process that has the store open must
 * not call these: closing LMDB's lock file a second time would drop its locks.
 *
 * A glob is for fnmatch() on the endpoint's name. On failure, `error` gains the reason.
 */
#pragma once

#include "base/buf.h"
#include "cache/frame.h"

struct disk_usage {
    uint64_t bytes;      /* in use, which is what max_size limits */
    uint64_t disk_bytes; /* that the file takes */
};

/* Visits the answers that match (all, if `glob` is NULL), in one state of the store and in no
 * order. `visit` must be quick, since pages cannot be reused meanwhile, and must read no part. */
bool admin_scan(const char *dir, const char *glob,
                void (*visit)(void *context, const struct frame *frame), void *context,
                struct disk_usage *usage, struct buf *error);

/* Removes the answers that match; without a glob, internal entries too. `count` is the number of
 * listed entries that were removed, even after a failure. */
bool admin_purge(const char *dir, const char *glob, uint64_t *count, struct buf *error);
