#include "cache/recover.h"

#include "cache/directory.h"
#include "cache/tags.h"
#include "cache/verify.h"

/* Another process may replace the file, or grow it past the map, between two steps here. */
enum { ATTEMPTS = 4 };

void recover_close(struct db *db, int reason, struct reports *reports)
{
    if (fault_is_damage(reason)) {
        int rc = db_set_aside(db);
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
    int rc = db_delete_file(db);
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
