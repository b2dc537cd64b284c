/* Opening a usable store in a directory, whatever that holds. This may block for seconds. */
#pragma once

#include "cache/db.h"
#include "cache/reports.h"
#include "cache/store_types.h"

/* Looks for damage before anything is written, because a write spreads it. Reads all of the store,
 * or as much as two seconds allow. Uses `db->reader`; calls fault_guard(). */
int verify(struct db *db, uint64_t max_size);

/* Opens or creates the store, in place of one that is damaged or outdated. NULL, with a report, if
 * the directory cannot be used. */
struct db *recover_open(const struct store_options *store, uint64_t max_size,
                        struct reports *reports);

/* Closes and frees it, and sets it aside if `reason` is damage. */
void recover_close(struct db *db, int reason, struct reports *reports);
