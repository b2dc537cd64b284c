/* Looks for damage before anything is written, because a write spreads the damage. */
#pragma once

#include "cache/db.h"

/* Reads all of the store, or as much as two seconds allow. Uses `db->reader`; calls fault_guard().
 */
int verify(struct db *db, uint64_t max_size);
