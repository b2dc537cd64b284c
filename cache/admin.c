#include "cache/admin.h"

#include <errno.h>
#include <fnmatch.h>

#include "cache/tables.h"
#include "cache/verify.h"

enum {
    PURGE_BATCH = 256, /* frames looked at while the proxy's writes wait */
    ATTEMPTS = 8,      /* at a transaction, while the proxy grows the file past our map */
};

struct pass {
    struct db db;
    const char *glob;
    struct buf name; /* scratch */
    uint64_t last_id;

    void (*visit)(void *context, const struct frame *frame);
    void *context;
    struct disk_usage *usage;

    uint64_t purged;
    bool finished;
};

/* The proxy's max_size is unknown here. Using the file's size for it gives a map with room. */
static uint64_t budget(const struct pass *pass)
{
    return (uint64_t)pass->db.file.st_size;
}

static bool matches(struct pass *pass, const struct frame *frame)
{
    if (pass->glob == NULL)
        return true;
    pass->name.n = 0;
    buf_add(&pass->name, frame->entry.endpoint);
    return !frame_is_internal(frame) && fnmatch(pass->glob, buf_string(&pass->name), 0) == 0;
}

/* Iterates by id, because a frame's storage key changes if the proxy replaces it meanwhile. */
static int next_frame(struct pass *pass, struct txn txn, struct frame *frame)
{
    int rc = tables_next(txn, pass->last_id, frame);
    if (rc == 0)
        pass->last_id = frame->entry.id;
    pass->finished = rc == MDB_NOTFOUND;
    return rc;
}

static int scan_all(void *context)
{
    struct pass *pass = context;
    struct txn txn = {&pass->db, pass->db.reader};
    int rc = mdb_txn_renew(txn.mdb);
    if (rc == 0)
        rc = db_used(txn, &pass->usage->bytes);
    pass->usage->disk_bytes = (uint64_t)pass->db.file.st_blocks * S_BLKSIZE;
    for (struct frame frame; rc == 0 && (rc = next_frame(pass, txn, &frame)) == 0;)
        if (!frame_is_internal(&frame) && matches(pass, &frame))
            pass->visit(pass->context, &frame);
    return pass->finished ? 0 : rc;
}

static int purge_batch(void *context)
{
    struct pass *pass = context;
    struct txn txn = {&pass->db};
    int rc = mdb_txn_begin(pass->db.env, NULL, 0, &txn.mdb);
    if (rc != 0)
        return rc;
    uint64_t purged = 0;
    for (size_t i = 0; rc == 0 && i < PURGE_BATCH; i++) {
        struct frame frame;
        rc = next_frame(pass, txn, &frame);
        if (rc == 0 && matches(pass, &frame)) {
            purged += frame_is_listed(&frame);
            rc = tables_remove(txn, &frame);
        }
    }
    rc = db_finish(txn, pass->finished ? 0 : rc);
    if (rc == 0)
        pass->purged += purged;
    return rc;
}

static int verify_all(void *pass)
{
    return verify(&((struct pass *)pass)->db, budget(pass));
}

static int attempt(struct pass *pass, int (*step)(void *context))
{
    int rc = MDB_MAP_RESIZED;
    for (int i = 0; rc == MDB_MAP_RESIZED && i < ATTEMPTS; i++) {
        rc = i > 0 ? db_remap(&pass->db, budget(pass)) : 0;
        if (rc == 0)
            rc = fault_guard(step, pass);
    }
    return rc;
}

static bool run(struct pass *pass, const char *dir, enum db_access access,
                int (*step)(void *context), struct buf *error)
{
    int rc = MDB_MAP_RESIZED;
    for (int i = 0; rc == MDB_MAP_RESIZED && i < ATTEMPTS; i++) {
        uint64_t max_size = budget(pass);
        db_close(&pass->db);
        rc = db_open(&pass->db, dir, access, max_size, NULL);
    }
    if (rc == 0)
        rc = attempt(pass, verify_all);
    while (rc == 0 && !pass->finished)
        rc = attempt(pass, step);
    db_close(&pass->db);
    buf_free(&pass->name);

    if (rc == 0 || rc == ENOENT)
        return true;
    if (fault_is_damage(rc))
        buf_printf(error, "the store in %s is damaged (%s); the proxy sets it aside when it starts",
                   dir, fault_text(rc));
    else
        buf_printf(error, "cannot use the store in %s: %s", dir, fault_text(rc));
    return false;
}

bool admin_scan(const char *dir, const char *glob,
                void (*visit)(void *context, const struct frame *frame), void *context,
                struct disk_usage *usage, struct buf *error)
{
    *usage = (struct disk_usage){0};
    struct pass pass = {.glob = glob, .visit = visit, .context = context, .usage = usage};
    return run(&pass, dir, DB_READ, scan_all, error);
}

bool admin_purge(const char *dir, const char *glob, uint64_t *count, struct buf *error)
{
    struct pass pass = {.glob = glob};
    bool done = run(&pass, dir, DB_WRITE, purge_batch, error);
    *count = pass.purged;
    return done;
}
