/*
 * Records in their tables. Every record has one row in each of `entries`, `ids` and `due`.
 * All of this needs a guard. MDB_NOTFOUND means that there is no such record; a record that is
 * found has a whole header and is the one that was asked for.
 */
#pragma once

#include "cache/db.h"
#include "cache/record.h"

int tables_get(struct txn txn, const struct key *place, struct record *record);
int tables_get_id(struct txn txn, uint64_t id, struct record *record);

/* The record that a row of `entries`, `ids` or `due` stands for. */
int tables_resolve(struct txn txn, enum table table, struct span key, struct span value,
                   struct record *record);

/* The record with the lowest id above `id`. */
int tables_next(struct txn txn, uint64_t id, struct record *record);

/* The record whose service ends first, and when that is by the wall clock. */
int tables_first_due(struct txn txn, struct record *record, uint64_t *due_ms);

/* The number of listed records. */
int tables_count(struct txn txn, uint64_t *count);

/* Adds a sealed record, which needs a place only if it is current. It must be the transaction's
 * first change. */
int tables_add(struct txn txn, const struct record *record);

/* Reads none of the record's spans. */
int tables_remove(struct txn txn, const struct record *record);
