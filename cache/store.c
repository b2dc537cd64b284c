/* The owner's side of the store: reading, and handing writes to the writer. */
#include "cache/store.h"

#include <assert.h>
#include <sodium.h>

#include "cache/clock.h"
#include "cache/directory.h"
#include "cache/writer.h"

struct store {
    struct writer *writer; /* owned */
    struct shared *shared; /* the writer's */
    uint8_t secret[SECRET_SIZE];
    const struct db *db; /* the writer's; NULL while there is nothing to read */
    unsigned depth;      /* of store_read_begin() */
    struct txn txn;      /* `mdb` is NULL unless a snapshot is held */
    struct tags tags;    /* checked once for each commit, not for each read */
    uint64_t checked_ms; /* when the file was last seen in its directory */
};

static void follow_writer(struct store *store)
{
    store->db = writer_sync(store->writer);
    store->tags.txn_id = 0;
    invalidations_prune(&store->shared->invalidations);
}

/* Returns whether any callback ran. */
static bool run_callbacks(struct store *store)
{
    struct jobs finished = STAILQ_HEAD_INITIALIZER(finished);
    writer_take_finished(store->writer, &finished);
    /* After taking the jobs, so that what they wrote is in the store that is read. */
    follow_writer(store);
    reports_deliver(&store->shared->reports, store->shared->options.report,
                    store->shared->options.context);
    for (struct job *job, *next = STAILQ_FIRST(&finished); (job = next) != NULL; free(job)) {
        next = STAILQ_NEXT(job, link);
        job->done(job->context, job->stored);
    }
    return !STAILQ_EMPTY(&finished);
}

void store_poll(struct store *store)
{
    assert(store->depth == 0);
    run_callbacks(store);
}

static void share_secret(struct store *store, bool replaces)
{
    const char *dir = store->shared->options.dir;
    int rc = store->db != NULL ? directory_share_secret(dir, store->secret, replaces) : 0;
    if (rc != 0)
        reports_add(&store->shared->reports, CAUSE_EVENT,
                    "cannot keep a secret in %s: %s; cursors will hold in this process only", dir,
                    fault_text(rc));
}

struct store *store_open(const struct store_options *options)
{
    if (sodium_init() < 0) /* also picks the fastest BLAKE2b for keys */
        abort();
    struct store *store = xcalloc(1, sizeof *store);
    store->writer = writer_start(options);
    store->shared = writer_shared(store->writer);
    randombytes_buf(store->secret, sizeof store->secret);
    follow_writer(store);
    share_secret(store, false);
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
    buf_free(&store->tags.value);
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

void store_set_secret(struct store *store, const uint8_t *secret)
{
    if (memcmp(store->secret, secret, SECRET_SIZE) == 0)
        return;
    memcpy(store->secret, secret, SECRET_SIZE);
    share_secret(store, true);
}

/* After a failure, all reads miss until the writer thread has dealt with it. */
static bool read_succeeded(struct store *store, int rc)
{
    if (rc != 0 && rc != MDB_NOTFOUND) {
        store->db = NULL;
        writer_read_failed(store->writer, rc);
    }
    return rc == 0;
}

static bool guarded(struct store *store, int (*step)(void *context), void *context)
{
    return store->db != NULL && read_succeeded(store, fault_guard(step, context));
}

/* Writes go to whichever file the directory holds, so a deleted one must not be read. Looking once
 * for each tick of the coarse clock is sooner than another process could make one and write. */
static int take_snapshot(void *context)
{
    struct store *store = context;
    uint64_t now_ms = clock_ms(CLOCK_MONOTONIC_COARSE);
    if (now_ms != store->checked_ms && !db_file_is_current(store->db))
        return FAULT_REPLACED;
    store->checked_ms = now_ms;
    int rc = mdb_txn_renew(store->db->reader);
    if (rc != 0)
        return rc;
    store->txn = (struct txn){store->db, store->db->reader};
    return tags_read(store->txn, &store->tags);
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
    /* Another process may have grown the file, in which case a larger map cures the failure. */
    fault_guard(drop_snapshot, store);
    follow_writer(store);
    guarded(store, take_snapshot, store);
}

bool store_read_is_intact(const struct store *store)
{
    assert(store->depth > 0);
    return !fault_replaced_page();
}

bool store_read_end(struct store *store)
{
    assert(store->depth > 0);
    if (--store->depth > 0)
        return true;
    fault_guard(drop_snapshot, store);
    return read_succeeded(store, fault_unprotect() ? 0 : FAULT_CRASHED);
}

/* The arguments and results of a step that runs under the guard. */
struct query {
    struct store *store;
    const struct key *key; /* or NULL, to go by id */
    uint64_t id;
    struct frame *frame;
    const struct entry *entry;
    size_t part;
    struct store_usage *usage;
    uint64_t purge_number;
    size_t key_count;
    bool is_found;
};

static int get_frame(void *context)
{
    struct query *query = context;
    if (query->key != NULL)
        return tables_get(query->store->txn, query->key, query->frame);
    int rc = tables_get_id(query->store->txn, query->id, query->frame);
    return rc == 0 && !frame_is_kept(query->frame, moment_now()) ? MDB_NOTFOUND : rc;
}

static bool find(struct store *store, const struct key *key, uint64_t id, struct entry *entry)
{
    assert(store->depth > 0);
    struct frame frame;
    if (!guarded(store, get_frame, &(struct query){store, key, id, &frame}))
        return false;
    *entry = frame.entry;
    fault_protect(frame.bytes);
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

static int check_part(void *context)
{
    const struct query *query = context;
    return frame_part_is_intact(query->entry, query->part) ? 0 : FAULT_CHECKSUM;
}

bool entry_part(struct store *store, const struct entry *entry, size_t index, struct span *part)
{
    assert(store->depth > 0 && index < ENTRY_PARTS);
    bool intact = guarded(store, check_part, &(struct query){.entry = entry, .part = index});
    *part = intact ? entry->parts[index] : SPAN_NONE;
    return intact;
}

struct foreign_read {
    struct txn txn;
    uint64_t id;
    size_t part_count;
    struct frame frame;
};

static int begin_foreign_read(void *context)
{
    struct foreign_read *read = context;
    int rc = mdb_txn_begin(read->txn.db->env, NULL, MDB_RDONLY, &read->txn.mdb);
    if (rc == 0)
        rc = tables_get_id(read->txn, read->id, &read->frame);
    for (size_t i = 0; rc == 0 && i < read->part_count; i++)
        rc = frame_part_is_intact(&read->frame.entry, i) ? 0 : FAULT_CHECKSUM;
    return rc;
}

static int end_foreign_read(void *context)
{
    mdb_txn_abort(((struct foreign_read *)context)->txn.mdb);
    return 0;
}

bool store_read_anywhere(struct store *store, uint64_t id, size_t part_count,
                         void (*use)(void *context, const struct entry *entry), void *context)
{
    struct foreign_read read = {{writer_borrow(store->writer)}, id, part_count};
    if (read.txn.db == NULL)
        return false;
    int rc = fault_guard(begin_foreign_read, &read);
    if (rc == 0) {
        fault_protect(read.frame.bytes);
        use(context, &read.frame.entry);
        rc = fault_unprotect() ? 0 : FAULT_CRASHED;
    }
    fault_guard(end_foreign_read, &read);
    if (rc != 0 && rc != MDB_NOTFOUND)
        writer_read_failed(store->writer, rc);
    writer_give_back(store->writer);
    return rc == 0;
}

static struct job *job_new(void (*done)(void *context, bool stored), void *context)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.done = done, .context = context};
    return job;
}

static void put(struct store *store, enum frame_role role, const struct key *key,
                const struct entry *entry, struct job *job)
{
    assert(entry->id != 0);
    job->frame.entry = *entry;
    job->frame.role = key != NULL ? role : FRAME_KEYLESS;
    if (key != NULL)
        job->frame.key = *key;
    writer_add(store->writer, job);
}

void store_put(struct store *store, const struct key *key, const struct entry *entry,
               void (*done)(void *context, bool stored), void *context)
{
    put(store, FRAME_CURRENT, key, entry, job_new(done, context));
}

void store_put_aside(struct store *store, const struct key *key, const struct entry *entry,
                     void (*done)(void *context, bool stored), void *context)
{
    put(store, FRAME_SUPERSEDED, key, entry, job_new(done, context));
}

void store_remove(struct store *store, const struct key *key, bool is_purge,
                  void (*done)(void *context, bool is_gone), void *context)
{
    struct job *job = job_new(done, context);
    job->frame.key = *key;
    job->is_purge = is_purge;
    writer_add(store->writer, job);
}

uint64_t store_generation(struct store *store, const struct key *tags, size_t count)
{
    uint64_t generation = 0;
    store_read_begin(store);
    for (size_t i = 0; i < count; i++)
        generation += tags_generation(&store->tags, &store->shared->invalidations, &tags[i]);
    store_read_end(store);
    return generation;
}

uint64_t store_generation_gain(struct store *store, const struct key *tag)
{
    store_read_begin(store);
    uint64_t gain = tags_generation_gain(&store->tags, &store->shared->invalidations, tag);
    store_read_end(store);
    return gain;
}

bool store_lacks_tag(struct store *store, const struct key *tag)
{
    store_read_begin(store);
    bool is_lacking = store->db != NULL && !tags_have(&store->tags, tag);
    store_read_end(store);
    return is_lacking;
}

void store_note_tags(struct store *store, struct buf *note, const struct key *tags, size_t count)
{
    uint64_t sum = 0;
    if (note->n == 0)
        buf_add(note, BYTES_OF(sum));
    memcpy(&sum, note->p, sizeof sum);
    sum += store_generation(store, tags, count);
    memcpy(note->p, &sum, sizeof sum);
    for (size_t i = 0; i < count; i++)
        buf_add_bytes(note, tags[i].bytes, TAG_ID_SIZE);
}

bool store_is_invalidated(const struct store *store, const struct entry *entry)
{
    assert(store->depth > 0);
    return tags_invalidate(&store->tags, entry);
}

void store_invalidate(struct store *store, const struct key *tag,
                      void (*done)(void *context, bool stored), void *context)
{
    if (tag != NULL)
        invalidations_add(&store->shared->invalidations, tag, NULL);
    writer_invalidate(store->writer, done != NULL ? job_new(done, context) : NULL);
}

bool store_observe(struct store *store, const struct key *tag, const struct key *seen)
{
    store_read_begin(store);
    bool unchanged = tags_last_saw(&store->tags, &store->shared->invalidations, tag, seen);
    store_read_end(store);
    if (unchanged)
        return false;
    invalidations_add(&store->shared->invalidations, tag, seen);
    writer_invalidate(store->writer, NULL);
    return true;
}

void store_scan(struct store *store, struct scan *scan, void (*done)(void *context, bool finished),
                void *context)
{
    struct job *job = job_new(done, context);
    job->scan = scan;
    writer_add(store->writer, job);
}

/* A read of its own, for a step that hands out no span. */
static bool read_once(struct query *query, int (*step)(void *context))
{
    store_read_begin(query->store);
    bool done = guarded(query->store, step, query);
    store_read_end(query->store);
    return done;
}

bool store_find_key(struct store *store, uint64_t id, struct key *key)
{
    struct frame frame;
    if (!read_once(&(struct query){store, NULL, id, &frame}, get_frame))
        return false;
    *key = frame.key;
    return frame.role != FRAME_KEYLESS;
}

static int get_next_purge(void *context)
{
    struct query *query = context;
    return purge_log_next(query->store->txn, &query->purge_number);
}

uint64_t store_next_purge(struct store *store)
{
    struct query query = {store};
    return read_once(&query, get_next_purge) ? query.purge_number : 0;
}

static int check_purges(void *context)
{
    struct query *query = context;
    return purge_log_selects(query->store->txn, query->purge_number, query->frame,
                             &query->is_found);
}

bool store_was_purged(struct store *store, uint64_t next_purge, const struct key *key,
                      struct span endpoint)
{
    struct frame frame = {.key = *key, .entry.endpoint = endpoint};
    struct query query = {store, .frame = &frame, .purge_number = next_purge};
    return next_purge != 0 && read_once(&query, check_purges) && query.is_found;
}

static void on_intents_written(void *context, bool is_written)
{
    struct shared *shared = ((struct store *)context)->shared;
    int rc = is_written ? 0 : directory_mark_outdated(&shared->options);
    if (rc != 0)
        reports_add(&shared->reports, CAUSE_UNMARKED,
                    "a write has passed that the store in %s cannot record (%s); delete that store "
                    "before it is used again",
                    shared->options.dir, fault_text(rc));
}

void store_set_intents(struct store *store, const struct write_intent *intents, size_t count)
{
    intents_set(&store->shared->intents, intents, count);
    store_invalidate(store, NULL, on_intents_written, store);
}

static int find_intent(void *context)
{
    struct query *query = context;
    return intents_find(&query->store->shared->intents, query->store->txn, query->key,
                        query->key_count, &query->is_found);
}

bool store_has_intent(struct store *store, const struct key *tags, size_t count)
{
    struct query query = {store, tags, .key_count = count};
    return read_once(&query, find_intent) && query.is_found;
}

static int measure(void *context)
{
    struct query *query = context;
    int rc = tables_count(query->store->txn, &query->usage->entries);
    return rc != 0 ? rc : db_used(query->store->txn, &query->usage->bytes);
}

struct store_usage store_usage(struct store *store)
{
    struct store_usage usage = writer_usage(store->writer);
    usage.usable = read_once(&(struct query){store, .usage = &usage}, measure);
    return usage;
}
