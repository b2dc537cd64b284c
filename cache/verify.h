/* Looks for damage before anything is written, because LMDB spreads what it finds. */
#pragma once

#include "cache/db.h"

/* Reads all of the store, or as much as two seconds allow. Uses `db->reader`; guards itself. */
int verify(struct db *db, uint64_t max_size);
