/* The owner's side of the store: reading, and handing writes to the writer. */
#include "cache/store.h"

#include <assert.h>
#include <sodium.h>

#include "cache/directory.h"
#include "cache/writer.h"

struct store {
    struct store_options options; /* without `dir` */
    struct writer *writer;        /* owned */
    struct shared *shared;        /* the writer's */
    uint8_t secret[SECRET_SIZE];
    const struct db *db; /* the writer's; NULL while there is nothing to read */
    unsigned depth;      /* of store_read_begin() */
    struct txn txn;      /* `mdb` is NULL unless a snapshot is held */
    struct marks marks;  /* checked once for each commit, not for each read */
};

static void follow_writer(struct store *store)
{
    store->db = writer_sync(store->writer);
    store->marks.txn_id = 0;
    moves_prune(&store->shared->moves);
}

/* Returns whether any callback ran. */
static bool run_callbacks(struct store *store)
{
    struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
    writer_take_finished(store->writer, &finished);
    /* After taking the jobs, so that what they wrote is in the store that is read. */
    follow_writer(store);
    reports_give(&store->shared->reports, store->options.report, store->options.context);
    struct job *next = STAILQ_FIRST(&finished);
    bool any = next != NULL;
    for (struct job *job; (job = next) != NULL; free(job)) {
        next = STAILQ_NEXT(job, link);
        job->done(job->context, job->stored);
    }
    return any;
}

void store_poll(struct store *store)
{
    assert(store->depth == 0);
    run_callbacks(store);
}

struct store *store_open(const struct store_options *options)
{
    if (sodium_init() < 0) /* also picks the fastest BLAKE2b for keys */
        abort();
    struct store *store = xcalloc(1, sizeof *store);
    store->options = *options;
    store->options.dir = NULL;
    store->writer = writer_start(options);
    store->shared = writer_shared(store->writer);
    randombytes_buf(store->secret, sizeof store->secret);
    follow_writer(store);
    int rc = store->db != NULL ? directory_share_secret(options->dir, store->secret) : 0;
    if (rc != 0)
        reports_add(&store->shared->reports, CAUSE_EVENT,
                    "cannot keep a secret in %s: %s; cursors will hold in this process only",
                    options->dir, fault_text(rc));
    store_poll(store);
    return store;
}

void store_close(struct store *store)
{
    assert(store->depth == 0);
    writer_stop(store->writer);
    while (run_callbacks(store))
        continue;
    writer_free(store->writer);
    buf_free(&store->marks.value);
    free(store);
}

void store_set_max_size(struct store *store, uint64_t max_size)
{
    writer_set_max_size(store->writer, max_size);
}

const uint8_t *store_secret(const struct store *store)
{
    return store->secret;
}

/* Runs a step that reads the map. After a failure, all reads miss until the writer has answered. */
static bool guarded(struct store *store, int (*step)(void *context), void *context)
{
    int rc = store->db != NULL ? fault_guard(step, context) : MDB_NOTFOUND;
    if (rc != 0 && rc != MDB_NOTFOUND) {
        store->db = NULL;
        writer_read_failed(store->writer, rc);
    }
    return rc == 0;
}

static int take_snapshot(void *context)
{
    struct store *store = context;
    int rc = mdb_txn_renew(store->db->reader);
    if (rc != 0)
        return rc;
    store->txn = (struct txn){store->db, store->db->reader};
    return marks_read(store->txn, &store->marks);
}

static int drop_snapshot(void *context)
{
    struct store *store = context;
    MDB_txn *txn = store->txn.mdb;
    store->txn.mdb = NULL;
    mdb_txn_reset(txn);
    return 0;
}

void store_read_begin(struct store *store)
{
    if (store->depth++ > 0 || store->db == NULL || guarded(store, take_snapshot, store))
        return;
    /* Another process may have grown the file, and a larger map is all that it takes. */
    fault_guard(drop_snapshot, store);
    follow_writer(store);
    guarded(store, take_snapshot, store);
}

void store_read_end(struct store *store)
{
    assert(store->depth > 0);
    if (--store->depth == 0)
        fault_guard(drop_snapshot, store);
}

struct frame_query {
    struct store *store;
    const struct key *key; /* or NULL, to go by id */
    uint64_t id;
    struct frame frame;
};

static int get_frame(void *context)
{
    struct frame_query *query = context;
    if (query->key != NULL)
        return tables_get(query->store->txn, query->key, &query->frame);
    int rc = tables_get_id(query->store->txn, query->id, &query->frame);
    return rc == 0 && !frame_is_kept(&query->frame, moment_now()) ? MDB_NOTFOUND : rc;
}

static bool find(struct store *store, const struct key *key, uint64_t id, struct entry *entry)
{
    assert(store->depth > 0);
    struct frame_query query = {.store = store, .key = key, .id = id};
    if (!guarded(store, get_frame, &query))
        return false;
    *entry = query.frame.entry;
    evict_note_use(&store->shared->evictor, entry->id);
    return true;
}

bool store_find(struct store *store, const struct key *key, struct entry *entry)
{
    return find(store, key, 0, entry);
}

bool store_find_id(struct store *store, uint64_t id, struct entry *entry)
{
    return find(store, NULL, id, entry);
}

struct part_query {
    const struct entry *entry;
    size_t index;
};

static int check_part(void *context)
{
    const struct part_query *query = context;
    return frame_part_is_whole(query->entry, query->index) ? 0 : FAULT_CHECKSUM;
}

bool entry_part(struct store *store, const struct entry *entry, size_t index, struct span *part)
{
    assert(store->depth > 0 && index < ENTRY_PARTS);
    bool whole = guarded(store, check_part, &(struct part_query){entry, index});
    *part = whole ? entry->parts[index] : SPAN_NONE;
    return whole;
}

static struct job *job_new(void (*done)(void *context, bool stored), void *context)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.done = done, .context = context};
    return job;
}

void store_put(struct store *store, const struct key *key, const struct entry *entry,
               void (*done)(void *context, bool stored), void *context)
{
    assert(entry->id != 0);
    struct job *job = job_new(done, context);
    job->frame.entry = *entry;
    job->frame.role = key != NULL ? FRAME_CURRENT : FRAME_KEYLESS;
    if (key != NULL)
        job->frame.place = *key;
    writer_put(store->writer, job);
}

uint64_t store_generation(struct store *store, const struct key *marks, size_t count)
{
    uint64_t stamp = 0;
    store_read_begin(store);
    for (size_t i = 0; i < count; i++)
        stamp += marks_token(&store->marks, &store->shared->moves, &marks[i]);
    store_read_end(store);
    return stamp;
}

void store_invalidate(struct store *store, const struct key *mark,
                      void (*done)(void *context, bool stored), void *context)
{
    moves_add(&store->shared->moves, mark, NULL);
    writer_write_moves(store->writer, done != NULL ? job_new(done, context) : NULL);
}

bool store_observe(struct store *store, const struct key *mark, const struct key *seen)
{
    store_read_begin(store);
    bool unchanged = marks_last_saw(&store->marks, &store->shared->moves, mark, seen);
    store_read_end(store);
    if (unchanged)
        return false;
    moves_add(&store->shared->moves, mark, seen);
    writer_write_moves(store->writer, NULL);
    return true;
}

struct usage_query {
    const struct txn *txn;
    struct store_usage usage;
};

static int measure(void *context)
{
    struct usage_query *query = context;
    int rc = tables_count(*query->txn, &query->usage.entries);
    return rc != 0 ? rc : db_used(*query->txn, &query->usage.bytes);
}

struct store_usage store_usage(struct store *store)
{
    struct usage_query query = {&store->txn, writer_usage(store->writer)};
    store_read_begin(store);
    query.usage.usable = guarded(store, measure, &query);
    store_read_end(store);
    return query.usage;
}
