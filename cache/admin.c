#include "cache/admin.h"

#include <errno.h>
#include <unistd.h>

#include "cache/directory.h"
#include "cache/recover.h"
#include "cache/tables.h"
#include "cache/tags.h"

enum { ATTEMPTS = 8 }; /* at a transaction, while the proxy grows the file past our map */

struct command {
    struct db db;
    struct scan *scan;
    struct disk_usage *usage;
    uint64_t id;
    struct entry_copy *copy;
    struct tags tags;
    bool disk_is_full;
};

/* The proxy's max_size is unknown here. Using the file's size for it gives a map with room. */
static uint64_t budget(const struct command *command)
{
    return (uint64_t)command->db.file.st_size;
}

static int verify_all(void *command)
{
    return verify(&((struct command *)command)->db, budget(command));
}

static int attempt(struct command *command, int (*step)(void *context))
{
    int rc = MDB_MAP_RESIZED;
    for (int i = 0; rc == MDB_MAP_RESIZED && i < ATTEMPTS; i++) {
        rc = i > 0 ? db_remap(&command->db, budget(command)) : 0;
        if (rc == 0)
            rc = fault_guard(step, command);
    }
    return rc;
}

static int open_verified(struct command *command, const char *dir, enum db_access access)
{
    int rc = MDB_MAP_RESIZED;
    for (int i = 0; rc == MDB_MAP_RESIZED && i < ATTEMPTS; i++) {
        uint64_t max_size = budget(command);
        db_close(&command->db);
        rc = db_open(&command->db, dir, access, max_size, NULL);
    }
    return rc != 0 ? rc : attempt(command, verify_all);
}

static bool finish(struct command *command, const char *dir, int rc, struct buf *error)
{
    db_close(&command->db);
    buf_free(&command->tags.value);
    if (rc == 0 || rc == ENOENT)
        return true;
    if (fault_is_damage(rc))
        buf_printf(error, "the store in %s is damaged (%s); the proxy sets it aside when it starts",
                   dir, fault_text(rc));
    else
        buf_printf(error, "cannot use the store in %s: %s", dir, fault_text(rc));
    return false;
}

static int visit_all(void *context)
{
    struct command *command = context;
    struct txn txn = {&command->db, command->db.reader};
    command->usage->format_version = command->db.format_version;
    command->usage->disk_bytes = (uint64_t)command->db.file.st_blocks * S_BLKSIZE;
    int rc = mdb_txn_renew(txn.mdb);
    if (rc == 0)
        rc = db_used(txn, &command->usage->bytes);
    return rc != 0 ? rc : scan_visit_all(command->scan, txn);
}

bool admin_has_store(const char *dir)
{
    char *path = xformat("%s/" DB_FILE, dir);
    bool is_there = access(path, F_OK) == 0 || errno != ENOENT;
    free(path);
    return is_there;
}

bool admin_scan(const char *dir, struct scan *scan, struct disk_usage *usage, struct buf *error)
{
    *usage = (struct disk_usage){.format_version = FORMAT_VERSION};
    struct command command = {.scan = scan, .usage = usage};
    int rc = open_verified(&command, dir, DB_READ);
    return finish(&command, dir, rc != 0 ? rc : attempt(&command, visit_all), error);
}

static int purge_step(void *context)
{
    struct command *command = context;
    struct txn txn = {&command->db};
    int rc = mdb_txn_begin(command->db.env, NULL, 0, &txn.mdb);
    if (rc != 0)
        return rc;
    mdb_reader_check(command->db.env, NULL); /* a killed reader would keep freed pages from reuse */
    return scan_step(command->scan, txn, command->disk_is_full);
}

static void count_listed(void *count, const struct frame *frame)
{
    *(uint64_t *)count += frame_is_listed(frame);
}

/* Removing a row takes free pages. A file that has none, and cannot grow, can only be deleted. */
static int delete_store(struct command *command, uint64_t *count, struct buf *note, int cause)
{
    struct scan rest = {.visit = count_listed, .context = count};
    struct disk_usage usage;
    command->scan = &rest;
    command->usage = &usage;
    int rc = attempt(command, visit_all);
    command->scan = NULL;
    command->usage = NULL;
    if (rc == 0)
        rc = db_give_up(&command->db, false);
    if (rc == 0)
        buf_printf(note, "the store in %s cannot be written (%s), so all of it was deleted",
                   command->db.dir, fault_text(cause));
    return rc;
}

bool admin_purge(const char *dir, struct selection selection, uint64_t *count, struct buf *error)
{
    struct scan scan = {.selection = selection, .purges = true};
    struct command command = {.scan = &scan};
    int rc = open_verified(&command, dir, DB_WRITE);
    bool is_open = rc == 0;
    while (rc == 0 && !scan.finished) {
        rc = attempt(&command, purge_step);
        if (fault_is_lack_of_space(rc) && !command.disk_is_full) {
            command.disk_is_full = true;
            rc = 0;
        }
    }
    *count = scan.purged;
    if (rc == 0)
        fdatasync(command.db.fd); /* so that a power cut brings nothing back */
    if (is_open && fault_is_lack_of_space(rc))
        rc = delete_store(&command, count, error, rc);
    return finish(&command, dir, rc, error);
}

static int copy_entry(void *context)
{
    struct command *command = context;
    struct txn txn = {&command->db, command->db.reader};
    struct frame frame;
    int rc = mdb_txn_renew(txn.mdb);
    if (rc == 0)
        rc = tags_read(txn, &command->tags);
    if (rc == 0)
        rc = tables_get_id(txn, command->id, &frame);
    for (size_t i = 0; rc == 0 && i < ENTRY_PARTS; i++)
        rc = frame_part_is_intact(&frame.entry, i) ? 0 : FAULT_CHECKSUM;
    if (rc == 0) {
        command->copy->is_invalidated = tags_invalidate(&command->tags, &frame.entry);
        buf_add(&command->copy->frame, frame.bytes);
    }
    return rc == MDB_NOTFOUND ? 0 : rc;
}

bool admin_copy(const char *dir, uint64_t id, struct entry_copy *copy, struct buf *error)
{
    *copy = (struct entry_copy){0};
    struct command command = {.id = id, .copy = copy};
    int rc = open_verified(&command, dir, DB_READ);
    return finish(&command, dir, rc != 0 ? rc : attempt(&command, copy_entry), error);
}
