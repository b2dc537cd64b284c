/*
 * Reading and purging a store from outside the proxy, which may be running. A directory without a
 * store is an empty one, and nothing is created. A process that has the store open must not call
 * these: closing LMDB's lock file a second time would drop its locks.
 *
 * On failure, `error` gains the reason.
 */
#pragma once

#include "cache/scan.h"

struct disk_usage {
    uint64_t bytes;      /* in use, which is what max_size limits */
    uint64_t disk_bytes; /* that the file takes */
    int format_version;
};

/* True as well if that cannot be told, which the other functions then report. */
bool admin_has_store(const char *dir);

/* Runs a scan that does not purge, in one state of the store. */
bool admin_scan(const char *dir, struct scan *scan, struct disk_usage *usage, struct buf *error);

/* `count` is the number of listed entries that were removed, even after a failure. If the disk is
 * too full even for that, it deletes the whole store, succeeds, and says so in `error`. */
bool admin_purge(const char *dir, struct selection selection, uint64_t *count, struct buf *error);

struct entry_copy {
    struct buf frame; /* owned; for frame_read(); empty if no entry has that id */
    bool is_invalidated;
};

bool admin_copy(const char *dir, uint64_t id, struct entry_copy *copy, struct buf *error);
