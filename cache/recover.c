#include "cache/recover.h"

#include <sys/param.h>
#include <unistd.h>

#include "cache/clock.h"
#include "cache/directory.h"
#include "cache/tables.h"
#include "cache/tags.h"

enum { TIME_LIMIT_MS = 2000 };

/* The layout of LMDB's file, which its API does not expose. */
_Static_assert(MDB_VERSION_MAJOR == 0, "check this layout against mdb.c");
enum { FREE_LIST = 0, MAIN_TABLE = 1, META_PAGES = 2 };
enum { PAGE_BRANCH = 1, PAGE_LEAF = 2, PAGE_OVERFLOW = 4 };

struct page {
    size_t number;
    uint16_t pad, kind;
    union {
        struct {
            uint16_t gap_start, gap_end; /* between the offsets of the rows and the rows */
        };
        uint32_t run; /* the number of pages in an overflow run */
    };
    uint16_t rows[];
};

/* Holds all allocations, so that they can be freed after the guard cuts the check short. */
struct check {
    struct txn txn;
    uint64_t deadline_ms;
    size_t last_page;
    enum db_table table;
    MDB_cursor *cursor;
    uint8_t *free_pages; /* a bit for each page */
    struct page *page;
};

typedef int row_check(const struct check *check, struct span key, struct span value);

static bool has_time(const struct check *check)
{
    return clock_ms(CLOCK_MONOTONIC) < check->deadline_ms;
}

static int check_rows(struct check *check, MDB_dbi dbi, row_check *check_row)
{
    MDB_stat stat;
    mdb_cursor_close(check->cursor);
    check->cursor = NULL;
    int rc = mdb_stat(check->txn.mdb, dbi, &stat);
    if (rc == 0)
        rc = mdb_cursor_open(check->txn.mdb, dbi, &check->cursor);
    for (size_t rows = 0; rc == 0 && has_time(check); rows++) {
        MDB_val key, value;
        rc = mdb_cursor_get(check->cursor, &key, &value, MDB_NEXT);
        if (rc == MDB_NOTFOUND)
            return rows == stat.ms_entries ? 0 : MDB_CORRUPTED;
        if (rc == 0)
            rc = check_row(check, span_of_val(key), span_of_val(value));
    }
    return rc;
}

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
        if (page < META_PAGES || page >= above || isset(check->free_pages, page))
            return MDB_CORRUPTED;
        setbit(check->free_pages, page);
        above = page;
    }
    return 0;
}

static bool tree_page_is_intact(const struct page *page, size_t size)
{
    if ((page->kind != PAGE_BRANCH && page->kind != PAGE_LEAF) || page->gap_start < sizeof *page ||
        page->gap_start > page->gap_end || page->gap_end > size)
        return false;
    size_t lowest = size;
    for (size_t i = 0; i < (page->gap_start - sizeof *page) / sizeof *page->rows; i++)
        lowest = MIN(lowest, page->rows[i]);
    return lowest == page->gap_end;
}

struct page_counts {
    size_t tree, overflow;
};

static void count_pages(struct txn txn, MDB_dbi dbi, struct page_counts *counts)
{
    MDB_stat stat = {0};
    mdb_stat(txn.mdb, dbi, &stat);
    counts->tree += stat.ms_branch_pages + stat.ms_leaf_pages;
    counts->overflow += stat.ms_overflow_pages;
}

/* Only writes use the headers of pages, so no read shows damage there. A wrong one would make
 * the first write after every start free the wrong pages, or take gigabytes to list them. */
static int check_page_headers(struct check *check)
{
    struct page_counts left = {0};
    count_pages(check->txn, FREE_LIST, &left);
    count_pages(check->txn, MAIN_TABLE, &left);
    for (size_t i = 0; i < TABLE_COUNT; i++)
        count_pages(check->txn, check->txn.db->tables[i], &left);

    const struct page *page = check->page;
    size_t size = check->txn.db->page_size;
    for (size_t at = META_PAGES; (left.tree > 0 || left.overflow > 0) && has_time(check); at++) {
        if (at > check->last_page)
            return MDB_CORRUPTED;
        if (isset(check->free_pages, at))
            continue;
        if (pread(check->txn.db->fd, check->page, size, (off_t)(at * size)) != (ssize_t)size)
            return FAULT_CRASHED;
        if (page->number != at)
            return MDB_CORRUPTED;
        if (page->kind == PAGE_OVERFLOW && page->run > 0 && page->run <= left.overflow) {
            left.overflow -= page->run;
            at += page->run - 1;
        } else if (left.tree-- == 0 || !tree_page_is_intact(page, size)) {
            return MDB_CORRUPTED;
        }
    }
    return 0;
}

static int check_frame(const struct check *check, struct span key, struct span value)
{
    /* Iterating does not read the keys in branch pages, so each row is also looked up. */
    struct span found;
    int rc = db_get(check->txn, check->table, key, &found);
    if (rc != 0 || found.p != value.p)
        return MDB_CORRUPTED;
    struct frame frame;
    rc = tables_resolve(check->txn, check->table, key, value, &frame);
    for (size_t i = 0; rc == 0 && check->table == TABLE_ENTRIES && i < ENTRY_PARTS; i++)
        if (!frame_part_is_intact(&frame.entry, i))
            rc = FAULT_CHECKSUM;
    return rc;
}

static int check_tables(struct check *check)
{
    MDB_envinfo info;
    mdb_env_info(check->txn.db->env, &info);
    check->last_page = info.me_last_pgno;
    check->free_pages = xcalloc(check->last_page / NBBY + 1, 1);
    check->page = xmalloc(check->txn.db->page_size);

    struct tags tags = {0};
    int rc = tags_read(check->txn, &tags);
    buf_free(&tags.value);
    if (rc == 0)
        rc = check_rows(check, FREE_LIST, check_free_pages);
    if (rc == 0)
        rc = check_page_headers(check);
    for (check->table = TABLE_ENTRIES; rc == 0 && check->table < TABLE_COUNT; check->table++)
        rc = check_rows(check, check->txn.db->tables[check->table], check_frame);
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
    free(check.free_pages);
    free(check.page);
    /* A new map also lets go of all the pages that were just read. */
    return rc != 0 ? rc : db_remap(db, max_size);
}

/* Another process may replace the file, or grow it past the map, between two steps here. */
enum { ATTEMPTS = 4 };

void recover_close(struct db *db, int reason, struct reports *reports)
{
    if (fault_is_damage(reason)) {
        int rc = db_give_up(db, true);
        if (rc == 0)
            reports_add(reports, CAUSE_EVENT,
                        "the store in %s is damaged (%s): set aside as " DB_DAMAGED_FILE
                        "; the cache starts empty",
                        db->dir, fault_text(reason));
        else
            reports_add(reports, rc, "the store in %s is damaged (%s) and cannot be set aside: %s",
                        db->dir, fault_text(reason), fault_text(rc));
    }
    if (reason == 0)
        db_sync_if_last(db);
    db_close(db);
    free(db);
}

static int discard_outdated(const struct db *db, const struct store_options *store,
                            struct reports *reports)
{
    int rc = db_give_up(db, false);
    if (rc != 0)
        return rc;
    directory_clear_outdated(store);
    reports_add(reports, CAUSE_EVENT,
                "the store in %s may have missed a write, since it could not be written or the "
                "machine went down; the cache starts empty",
                db->dir);
    return FAULT_REPLACED;
}

struct db *recover_open(const struct store_options *store, uint64_t max_size,
                        struct reports *reports)
{
    const char *dir = store->dir;
    int rc = 0;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct db *db = xmalloc(sizeof *db);
        rc = db_open(db, dir, DB_WRITE, max_size, tags_create);
        if (rc == 0 && directory_is_outdated(store))
            rc = discard_outdated(db, store, reports);
        if (rc == 0 && db_discard_if_oversized(db, max_size)) {
            reports_add(
                reports, CAUSE_EVENT,
                "the store in %s took more disk than max_size or the limit on file size allows; "
                "the cache starts empty",
                dir);
            rc = FAULT_REPLACED;
        }
        if (rc == 0)
            rc = verify(db, max_size);
        if (rc == 0)
            return db;
        recover_close(db, rc, reports);
        if (!fault_is_damage(rc) && rc != MDB_MAP_RESIZED && rc != FAULT_REPLACED)
            break;
    }
    reports_add(reports, rc, "cannot use the store in %s: %s; answers are served but not stored",
                dir, fault_text(rc));
    return NULL;
}
