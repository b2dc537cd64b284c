/* One open LMDB file and its tables. Results are as in fault.h. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "cache/fault.h"

#define DB_FILE "data.mdb"
#define DB_DAMAGED_FILE "damaged.mdb"

enum db_table {
    TABLE_STATE,   /* the tags, and the number of entries */
    TABLE_ENTRIES, /* storage key → frame */
    TABLE_IDS,     /* id → storage key */
    TABLE_EXPIRY,  /* expiry time, id → storage key */
    TABLE_COUNT,
};

enum db_access { DB_READ, DB_WRITE };

struct db {
    char *dir, *path, *lock_path; /* owned; `path` is that of DB_FILE */
    struct stat file, lock_file;  /* as they were when opened */
    int format_version;           /* as it was found */
    MDB_env *env;
    int fd; /* LMDB's, of DB_FILE */
    MDB_dbi tables[TABLE_COUNT];
    MDB_txn *reader; /* reset; it keeps its slot, so renewing it takes no lock */
    size_t page_size;
};

/* A transaction, with the tables that it is about. */
struct txn {
    const struct db *db;
    MDB_txn *mdb;
};

/*
 * These call fault_guard() themselves. db_open() takes no write lock. If there is no store, it
 * creates one with the rows that `initialize` writes, or returns ENOENT if that is NULL. With
 * `initialize` it also upgrades an older store. Whatever it returns, the caller must call
 * db_close().
 */
int db_open(struct db *db, const char *dir, enum db_access access, uint64_t max_size,
            int (*initialize)(struct txn txn));
void db_close(struct db *db);

/* Fits the map to the budget and to the file. No transaction of this process may be active. */
int db_remap(struct db *db, uint64_t max_size);

/* Whether the directory still holds this very file; and the lock file that goes with it too. */
bool db_file_is_current(const struct db *db);
bool db_is_current(const struct db *db);

/* Deletes the file, or renames a damaged one to DB_DAMAGED_FILE, unless another process has dealt
 * with it already. The others notice at their next read or write, and begin a new store. */
int db_give_up(const struct db *db, bool is_damaged);

/* An LMDB file never shrinks. Deletes one that is too large for the budget or for this process's
 * limit on file size, unless it is shared. */
bool db_discard_if_oversized(const struct db *db, uint64_t max_size);

/* Syncs a store that is noted as unsynced (see directory.h), if no other process uses it. */
void db_sync_if_last(const struct db *db);

/* The rest must be called under fault_guard(). */

int db_get(struct txn txn, enum db_table table, struct span key, struct span *value);
int db_put(struct txn txn, enum db_table table, struct span key, struct span value);
int db_delete(struct txn txn, enum db_table table, struct span key);

/* A value of TABLE_STATE, which is kept behind its checksum. One that is missing reads as absent.
 */
int db_get_state(struct txn txn, struct span key, struct span *value);
int db_put_state(struct txn txn, struct span key, struct buf *value); /* frees `value` */

/* Makes a value of that size, which the caller fills before it changes anything else. */
int db_reserve(struct txn txn, enum db_table table, struct span key, size_t size, char **room);

/* The first row whose key is `*key` or greater; the first of all if `*key` is absent. */
int db_seek(struct txn txn, enum db_table table, struct span *key, struct span *value);

/* The bytes in the pages of all tables, which is what max_size limits. */
int db_used(struct txn txn, uint64_t *bytes);

/* Allocates disk for `size` more bytes and a reserve, behind the last page in use or, with
 * `must_grow`, behind the end of the file. Sets `file_size` even if it fails. */
int db_preallocate(struct txn txn, uint64_t size, bool must_grow, uint64_t *file_size);

/* Commits if `rc` is 0 and else aborts. Returns what came of that. */
int db_finish(struct txn txn, int rc);

#define BYTES_OF(object) ((struct span){(const char *)&(object), sizeof(object)})

static inline struct span span_of_val(MDB_val val)
{
    return (struct span){val.mv_data, val.mv_size};
}
