#include "cache/verify.h"

#include "cache/clock.h"
#include "cache/marks.h"
#include "cache/tables.h"

enum {
    TIME_LIMIT_MS = 2000,
    FREE_LIST = 0,  /* LMDB's own table of unused pages */
    META_PAGES = 2, /* which start the file */
};

struct check {
    struct txn txn;
    uint64_t deadline_ms;
    MDB_cursor *cursor; /* here, so that it can be closed after a crash */
    enum table table;
    size_t last_page;
};

typedef int row_check(const struct check *check, struct span key, struct span value);

/* A row of the free list is a count, then that many page numbers in falling order. */
static int check_free_pages(const struct check *check, struct span key, struct span value)
{
    size_t count, page, above = check->last_page + 1;
    if (key.n != sizeof count || value.n < sizeof count)
        return MDB_CORRUPTED;
    memcpy(&count, value.p, sizeof count);
    if (count >= value.n / sizeof page)
        return MDB_CORRUPTED;
    for (size_t i = 1; i <= count; i++) {
        memcpy(&page, value.p + i * sizeof page, sizeof page);
        if (page < META_PAGES || page >= above)
            return MDB_CORRUPTED;
        above = page;
    }
    return 0;
}

static int check_record(const struct check *check, struct span key, struct span value)
{
    /* A walk reads no key in a branch page; a search does. */
    struct span found;
    int rc = db_get(check->txn, check->table, key, &found);
    if (rc != 0 || found.p != value.p)
        return MDB_CORRUPTED;
    struct record record;
    rc = tables_resolve(check->txn, check->table, key, value, &record);
    for (size_t i = 0; rc == 0 && check->table == TABLE_ENTRIES && i < ENTRY_PARTS; i++)
        if (!record_part_is_whole(&record.entry, i))
            rc = FAULT_CHECKSUM;
    return rc;
}

static int check_rows(struct check *check, MDB_dbi dbi, row_check *check_row)
{
    MDB_stat stat;
    mdb_cursor_close(check->cursor);
    check->cursor = NULL;
    int rc = mdb_stat(check->txn.mdb, dbi, &stat);
    if (rc == 0)
        rc = mdb_cursor_open(check->txn.mdb, dbi, &check->cursor);
    for (size_t rows = 0; rc == 0 && clock_ms(CLOCK_MONOTONIC) < check->deadline_ms; rows++) {
        MDB_val key, value;
        rc = mdb_cursor_get(check->cursor, &key, &value, MDB_NEXT);
        if (rc == MDB_NOTFOUND)
            return rows == stat.ms_entries ? 0 : MDB_CORRUPTED;
        if (rc == 0)
            rc = check_row(check, span_of_val(key), span_of_val(value));
    }
    return rc;
}

static int check_tables(struct check *check)
{
    MDB_envinfo info;
    struct marks marks = {0};
    mdb_env_info(check->txn.db->env, &info);
    check->last_page = info.me_last_pgno;
    int rc = marks_read(check->txn, &marks);
    buf_free(&marks.value);
    if (rc == 0)
        rc = check_rows(check, FREE_LIST, check_free_pages);
    for (check->table = TABLE_ENTRIES; rc == 0 && check->table < TABLE_COUNT; check->table++)
        rc = check_rows(check, check->txn.db->tables[check->table], check_record);
    return rc;
}

static int check_snapshot(void *context)
{
    struct check *check = context;
    int rc = mdb_txn_renew(check->txn.mdb);
    if (rc != 0)
        return rc;
    rc = check_tables(check);
    mdb_txn_reset(check->txn.mdb);
    return rc;
}

int verify(struct db *db, uint64_t max_size)
{
    struct check check = {.txn = {db, db->reader},
                          .deadline_ms = clock_ms(CLOCK_MONOTONIC) + TIME_LIMIT_MS};
    int rc = fault_guard(check_snapshot, &check);
    mdb_cursor_close(check.cursor);
    /* A new map also lets go of all the pages that were just read. */
    return rc != 0 ? rc : db_remap(db, max_size);
}
