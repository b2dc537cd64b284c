#include "cache/db.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/codec.h"
#include "cache/directory.h"
#include "cache/frame.h"

#define LOCK_FILE "lock.mdb"
#define TEMP_FILE "draft.mdb"

enum {
    /* Churn takes up to twice the live bytes, and in a full map even deletes can fail. */
    MAP_FACTOR = 3,
    MAP_HEADROOM = 256 << 10,
    /* Pages that a transaction takes and frees again are counted, but never written. */
    UNWRITTEN_MAX = 16 << 20,
    /* LMDB copies each page that it changes, so even a removal needs free ones. These are kept
     * allocated, for the day that the file cannot grow. */
    RESERVE_PAGES = 16,
    READERS_MAX = 510, /* one for each process; with its header, the lock file then has 32 KiB */
};

static const char *const table_names[TABLE_COUNT] = {"state", "entries", "ids", "due"};

struct opening {
    struct db *db;
    const char *path;
    unsigned flags;
    uint64_t max_size;
    int (*initialize)(struct txn txn);
};

static size_t file_limit(uint64_t max_size)
{
    return MAX(MIN(max_size, SIZE_MAX / 2 / MAP_FACTOR) * MAP_FACTOR, MAP_HEADROOM);
}

/* The file is over the limit if it was, or is, shared with a larger budget. */
static size_t map_size(uint64_t max_size, uint64_t file_size)
{
    return file_size <= file_limit(max_size) ? file_limit(max_size) : file_size + MAP_HEADROOM;
}

static int fit_map(void *context)
{
    const struct opening *opening = context;
    struct db *db = opening->db;
    MDB_envinfo info;
    struct stat file;
    mdb_env_info(db->env, &info);
    if (fstat(db->fd, &file) != 0)
        return errno;
    if (info.me_last_pgno > ((uint64_t)file.st_size + UNWRITTEN_MAX) / db->page_size)
        return FAULT_CRASHED;
    return mdb_env_set_mapsize(
        db->env, map_size(opening->max_size, (info.me_last_pgno + 1) * db->page_size));
}

int db_remap(struct db *db, uint64_t max_size)
{
    return fault_guard(fit_map, &(struct opening){.db = db, .max_size = max_size});
}

static bool can_map(size_t size)
{
    void *map = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return map != MAP_FAILED && munmap(map, size) == 0;
}

static int open_env(const struct opening *opening)
{
    struct db *db = opening->db;
    size_t size = map_size(opening->max_size, (uint64_t)db->file.st_size);
    int rc = mdb_env_create(&db->env);
    if (rc != 0)
        return rc;
    mdb_env_set_assert(db->env, fault_on_assert);
    mdb_env_set_maxdbs(db->env, TABLE_COUNT);
    mdb_env_set_maxreaders(db->env, READERS_MAX);
    mdb_env_set_mapsize(db->env, size);
    /* A commit without a sync is fifty times as quick, and still survives kill -9. */
    rc = mdb_env_open(db->env, opening->path, opening->flags | MDB_NOSYNC | MDB_NOTLS, 0600);
    /* LMDB maps as many pages as the file claims to have, however absurd the claim. */
    if (rc == ENOMEM && can_map(size))
        return MDB_INVALID;
    if (rc != 0)
        return rc;

    MDB_stat stat;
    mdb_env_get_fd(db->env, &db->fd);
    fcntl(db->fd, F_SETFD, FD_CLOEXEC); /* the one descriptor that LMDB leaves to children */
    flock(db->fd, LOCK_SH | LOCK_NB);   /* see await_former_users() */
    mdb_env_stat(db->env, &stat);
    db->page_size = stat.ms_psize;
    return 0;
}

static int open_tables(struct db *db, MDB_txn *txn, unsigned flags)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < TABLE_COUNT; i++)
        rc = mdb_dbi_open(txn, table_names[i], flags, &db->tables[i]);
    return rc;
}

static int fill_new_file(void *context)
{
    const struct opening *opening = context;
    struct txn txn = {opening->db};
    int rc = open_env(opening);
    if (rc == 0)
        rc = mdb_txn_begin(txn.db->env, NULL, 0, &txn.mdb);
    if (rc != 0)
        return rc;
    rc = open_tables(opening->db, txn.mdb, MDB_CREATE);
    return db_finish(txn, rc != 0 ? rc : opening->initialize(txn));
}

/* LMDB keeps a lock on the first byte for as long as a process uses the file. */
static bool has_users(const char *lock_path)
{
    struct flock lock = {.l_type = F_WRLCK, .l_len = 1};
    int fd = open(lock_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_locked = fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return is_locked;
}

/* The file is renamed to DB_FILE only once it has its tables, so one without them is damaged. */
static int create(const struct db *db, int dir_fd, int (*initialize)(struct txn txn))
{
    struct db temp = {.path = xformat("%s/" TEMP_FILE, db->dir)};
    unlink(temp.path);
    unlinkat(dir_fd, LOCK_FILE, 0); /* processes that still use a former file keep theirs */
    int rc = directory_write_format(dir_fd);
    struct opening opening = {&temp, temp.path, MDB_NOSUBDIR | MDB_NOLOCK, 0, initialize};
    if (rc == 0)
        rc = fault_guard(fill_new_file, &opening);
    if (rc == 0 && rename(temp.path, db->path) != 0)
        rc = errno;
    db_close(&temp);
    return rc;
}

static int attach(void *context)
{
    const struct opening *opening = context;
    struct db *db = opening->db;
    int rc = open_env(opening);
    if (rc == 0)
        rc = fit_map(context);
    if (rc == 0)
        rc = mdb_txn_begin(db->env, NULL, MDB_RDONLY, &db->reader);
    if (rc == 0)
        rc = open_tables(db, db->reader, 0); /* after a fault here, db_close() frees the reader */
    if (rc != 0)
        return rc;
    MDB_txn *first = db->reader;
    db->reader = NULL;
    rc = mdb_txn_commit(first); /* which keeps the tables open */
    if (rc == 0)
        rc = mdb_txn_begin(db->env, NULL, MDB_RDONLY, &db->reader);
    if (rc == 0)
        mdb_txn_reset(db->reader);
    return rc;
}

static int find_file(struct db *db)
{
    return stat(db->path, &db->file) == 0 ? 0 : errno;
}

/* If nobody uses the lock file, whoever has the data open uses one that was deleted. With two lock
 * files, processes would miss and overwrite each other's commits. So this waits for those to
 * notice, which takes them a second at most. */
static int await_former_users(const struct db *db)
{
    int fd = has_users(db->lock_path) ? -1 : open(db->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    int rc = lock_alone(fd);
    close(fd);
    return rc;
}

static int open_locked(struct opening *opening, int dir_fd)
{
    struct db *db = opening->db;
    /* Before LMDB sees the directory, since merely opening it writes to the lock file. */
    int format = directory_check_format(dir_fd, &db->format_version);
    if (format != 0 && format != FAULT_FORMAT)
        return format;
    int rc = find_file(db);
    if (rc == ENOENT && opening->initialize != NULL) {
        rc = create(db, dir_fd, opening->initialize);
        db->format_version = FORMAT_VERSION;
        if (rc == 0)
            rc = find_file(db);
    } else if (rc == 0) {
        rc = db->file.st_size == 0 ? MDB_INVALID : format;
    }
    /* That is the whole migration: frames of format 1 are read where they are. */
    if (rc == 0 && opening->initialize != NULL && db->format_version < FORMAT_VERSION)
        rc = directory_upgrade_format(dir_fd);
    if (rc == 0)
        rc = await_former_users(db);
    if (rc == 0)
        rc = fault_guard(attach, opening);
    stat(db->lock_path, &db->lock_file);
    return rc;
}

int db_open(struct db *db, const char *dir, enum db_access access, uint64_t max_size,
            int (*initialize)(struct txn txn))
{
    *db = (struct db){.dir = xstrdup(dir),
                      .path = xformat("%s/" DB_FILE, dir),
                      .lock_path = xformat("%s/" LOCK_FILE, dir)};
    fault_install();
    int dir_fd;
    int rc = initialize != NULL ? directory_make(dir) : 0;
    if (rc == 0)
        rc = directory_lock(dir, &dir_fd);
    if (rc != 0)
        return rc;
    unsigned flags = access == DB_READ ? MDB_RDONLY : 0;
    rc = open_locked(&(struct opening){db, db->dir, flags, max_size, initialize}, dir_fd);
    close(dir_fd);
    return rc;
}

static int close_env(void *context)
{
    struct db *db = context;
    mdb_txn_abort(db->reader);
    mdb_env_close(db->env);
    return 0;
}

void db_close(struct db *db)
{
    fault_guard(close_env, db);
    free(db->dir);
    free(db->path);
    free(db->lock_path);
    *db = (struct db){0};
}

static bool is_at(const char *path, const struct stat *file)
{
    struct stat now;
    return stat(path, &now) == 0 && now.st_dev == file->st_dev && now.st_ino == file->st_ino;
}

bool db_file_is_current(const struct db *db)
{
    return is_at(db->path, &db->file);
}

bool db_is_current(const struct db *db)
{
    return db_file_is_current(db) && is_at(db->lock_path, &db->lock_file);
}

int db_give_up(const struct db *db, bool is_damaged)
{
    int dir_fd;
    int rc = directory_lock(db->dir, &dir_fd);
    if (rc != 0)
        return rc;
    if (db_file_is_current(db) &&
        (is_damaged ? renameat(dir_fd, DB_FILE, dir_fd, DB_DAMAGED_FILE) : unlink(db->path)) != 0)
        rc = errno;
    close(dir_fd);
    return rc;
}

static int count_line(const char *line, void *count)
{
    (void)line;
    ++*(int *)count;
    return 0;
}

/* Each process takes a reader's slot while it has the directory locked, and keeps it. */
static bool is_sole_user(const struct db *db)
{
    int lines = 0;
    mdb_reader_check(db->env, NULL);
    mdb_reader_list(db->env, count_line, &lines);
    return lines == 2; /* a heading, and this process */
}

bool db_discard_if_oversized(const struct db *db, uint64_t max_size)
{
    int dir_fd;
    struct rlimit process = {RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &process);
    uint64_t limit = MIN(file_limit(max_size), process.rlim_cur);
    if ((uint64_t)db->file.st_size <= limit || directory_lock(db->dir, &dir_fd) != 0)
        return false;
    bool discarded = db_is_current(db) && is_sole_user(db) && unlink(db->path) == 0;
    close(dir_fd);
    return discarded;
}

void db_sync_if_last(const struct db *db)
{
    int dir_fd;
    if (!directory_is_unsynced(db->dir) || directory_lock(db->dir, &dir_fd) != 0)
        return;
    if (db_is_current(db) && is_sole_user(db) && fdatasync(db->fd) == 0)
        directory_note_synced(db->dir);
    close(dir_fd);
}

int db_get(struct txn txn, enum db_table table, struct span key, struct span *value)
{
    MDB_val k = {key.n, (void *)key.p}, v = {0};
    int rc = mdb_get(txn.mdb, txn.db->tables[table], &k, &v);
    *value = span_of_val(v);
    return rc;
}

int db_reserve(struct txn txn, enum db_table table, struct span key, size_t size, char **room)
{
    MDB_val k = {key.n, (void *)key.p}, v = {size, NULL};
    int rc = mdb_put(txn.mdb, txn.db->tables[table], &k, &v, MDB_RESERVE);
    *room = v.mv_data;
    return rc;
}

int db_put(struct txn txn, enum db_table table, struct span key, struct span value)
{
    MDB_val k = {key.n, (void *)key.p}, v = {value.n, (void *)value.p};
    return mdb_put(txn.mdb, txn.db->tables[table], &k, &v, 0);
}

int db_get_state(struct txn txn, struct span key, struct span *value)
{
    struct decoder in = {0};
    *value = SPAN_NONE;
    int rc = db_get(txn, TABLE_STATE, key, &in.rest);
    if (rc != 0)
        return rc == MDB_NOTFOUND ? 0 : rc;
    uint64_t checksum = decode_u64(&in);
    if (checksum != checksum_of(in.rest))
        return FAULT_CHECKSUM;
    *value = in.rest;
    return 0;
}

int db_put_state(struct txn txn, struct span key, struct buf *value)
{
    char *room;
    int rc = db_reserve(txn, TABLE_STATE, key, sizeof(uint64_t) + value->n, &room);
    if (rc == 0)
        encode_bytes(encode_u64(room, checksum_of(buf_span(value))), buf_span(value));
    buf_free(value);
    return rc;
}

int db_delete(struct txn txn, enum db_table table, struct span key)
{
    MDB_val k = {key.n, (void *)key.p};
    return mdb_del(txn.mdb, txn.db->tables[table], &k, NULL);
}

int db_seek(struct txn txn, enum db_table table, struct span *key, struct span *value)
{
    MDB_cursor *cursor;
    int rc = mdb_cursor_open(txn.mdb, txn.db->tables[table], &cursor);
    if (rc != 0)
        return rc;
    MDB_val k = {key->n, (void *)key->p}, v = {0};
    rc = mdb_cursor_get(cursor, &k, &v, key->n > 0 ? MDB_SET_RANGE : MDB_FIRST);
    mdb_cursor_close(cursor);
    *key = span_of_val(k);
    *value = span_of_val(v);
    return rc;
}

int db_used(struct txn txn, uint64_t *bytes)
{
    *bytes = 0;
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        MDB_stat stat;
        int rc = mdb_stat(txn.mdb, txn.db->tables[i], &stat);
        if (rc != 0)
            return rc;
        *bytes += (stat.ms_branch_pages + stat.ms_leaf_pages + stat.ms_overflow_pages) *
                  txn.db->page_size;
    }
    return 0;
}

int db_preallocate(struct txn txn, uint64_t size, bool must_grow, uint64_t *file_size)
{
    const struct db *db = txn.db;
    MDB_envinfo info;
    struct stat file;
    mdb_env_info(db->env, &info);
    if (fstat(db->fd, &file) != 0)
        return errno;
    *file_size = (uint64_t)file.st_size;
    uint64_t start = must_grow ? *file_size : (info.me_last_pgno + 1) * db->page_size;
    uint64_t end = roundup(start + size + RESERVE_PAGES * db->page_size, db->page_size);
    end = MIN(end, info.me_mapsize);
    return end <= *file_size ? 0 : posix_fallocate(db->fd, file.st_size, (off_t)(end - *file_size));
}

int db_finish(struct txn txn, int rc)
{
    if (rc == 0)
        return mdb_txn_commit(txn.mdb);
    mdb_txn_abort(txn.mdb);
    return rc;
}
