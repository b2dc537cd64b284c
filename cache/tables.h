/*
 * Frames in their tables. Every frame has one row in each of `entries`, `ids` and `due`.
 * Call all of this under fault_guard(). MDB_NOTFOUND means that there is no such frame; a frame
 * that is found has an intact header and is the one that was asked for.
 */
#pragma once

#include "cache/db.h"
#include "cache/frame.h"

int tables_get(struct txn txn, const struct key *storage_key, struct frame *frame);
int tables_get_id(struct txn txn, uint64_t id, struct frame *frame);

/* The frame that a row of `entries`, `ids` or `due` stands for. */
int tables_resolve(struct txn txn, enum db_table table, struct span key, struct span value,
                   struct frame *frame);

/* The frame with the lowest id above `id`. */
int tables_next(struct txn txn, uint64_t id, struct frame *frame);

/* The frame that expires first, stale windows included, and when that is by the wall clock. */
int tables_first_expiry(struct txn txn, struct frame *frame, uint64_t *expiry_ms);

/* The number of listed frames. */
int tables_count(struct txn txn, uint64_t *count);

/* Adds a frame whose checksums are set. It must be the transaction's first change. */
int tables_add(struct txn txn, const struct frame *frame);

/* Reads none of the frame's spans. */
int tables_remove(struct txn txn, const struct frame *frame);
