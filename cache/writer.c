#include "cache/writer.h"

#include "cache/clock.h"
#include "cache/recover.h"

enum {
    SWEEP_MS = 1000,
    REOPEN_MS = 10000,
    STOP_MS = 2000,
    QUEUE_JOBS_MAX = 16384,
    QUEUE_BYTES_MAX = 128 << 20,
    /* A frame needs its pages in one run, which a full map or a full disk may lack. */
    RETRIES_MAX = 2,
};

enum writer_state {
    WRITER_IDLE,
    WRITER_BLOCKED, /* opening the store or waiting for its lock; touches no job meanwhile */
    WRITER_WORKING,
    WRITER_ENDED,
};

/* The mutex guards all that follows it. The static functions here expect it to be locked. */
struct writer {
    struct shared shared;
    pthread_rwlock_t map; /* shared by borrowers; taken before the mutex */
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t thread;
    enum writer_state state;
    struct db *db; /* owned; NULL while there is no usable store */
    int fault;     /* why `db` must be given up, or 0 */
    bool invalidations_due, sweep_due, remap_due;
    bool stopping, out_of_time, orphaned;
    uint64_t next_sweep_ms;
    struct jobs puts, scans, invalidation_jobs, finished;
    bool scan_is_next; /* scans and puts take turns */
    size_t queued_jobs, queued_bytes;
    uint64_t last_job_number, evictions, failed_writes;
};

static void wake_owner(struct writer *w)
{
    pthread_cond_broadcast(&w->changed);
    if (!w->stopping)
        w->shared.options.wake(w->shared.options.context);
}

static void wait_until(struct writer *w, uint64_t deadline_ms)
{
    struct timespec deadline = {(time_t)(deadline_ms / 1000), (long)(deadline_ms % 1000) * 1000000};
    pthread_cond_timedwait(&w->changed, &w->mutex, &deadline);
}

static void finish(struct writer *w, struct job *job, bool stored)
{
    job->stored = stored;
    w->failed_writes += !stored;
    STAILQ_INSERT_TAIL(&w->finished, job, link);
    wake_owner(w);
}

static void finish_first(struct writer *w, struct jobs *queue, bool stored)
{
    struct job *job = STAILQ_FIRST(queue);
    STAILQ_REMOVE_HEAD(queue, link);
    w->queued_jobs--;
    w->queued_bytes -= frame_size(&job->frame);
    finish(w, job, stored);
}

static void finish_all(struct writer *w, struct jobs *queue, bool stored)
{
    while (!STAILQ_EMPTY(queue))
        finish_first(w, queue, stored);
}

static void fail_queued(struct writer *w)
{
    finish_all(w, &w->invalidation_jobs, false);
    finish_all(w, &w->puts, false);
    finish_all(w, &w->scans, false);
    w->invalidations_due = w->sweep_due = false;
}

/* Returns whether the work should be tried again, in a new map or a new store. */
static bool note_failure(struct writer *w, int rc, const char *action)
{
    bool again = true;
    if (rc == MDB_MAP_RESIZED) {
        w->remap_due = true;
    } else if (rc == FAULT_REPLACED || fault_is_damage(rc)) {
        w->fault = w->fault != 0 ? w->fault : rc;
    } else {
        reports_add(&w->shared.reports, rc,
                    "cannot %s the store in %s: %s; answers are served but not stored", action,
                    w->shared.options.dir, fault_text(rc));
        again = false;
    }
    wake_owner(w);
    return again;
}

static int make_change(struct writer *w, struct change *change, bool may_retry)
{
    w->state = WRITER_WORKING;
    pthread_mutex_unlock(&w->mutex);
    int rc = change_make(change);
    pthread_mutex_lock(&w->mutex);
    w->evictions += rc == 0 ? change->evicted.for_room : 0;
    if (rc != 0 && !(may_retry && change_lacks_room(rc)))
        note_failure(w, rc, "write to");
    return rc;
}

static void write_invalidations(struct writer *w, struct change *change)
{
    /* Jobs that come during the write may be for invalidations that it lacks. */
    struct jobs invalidation_jobs = STAILQ_HEAD_INITIALIZER(invalidation_jobs);
    STAILQ_CONCAT(&invalidation_jobs, &w->invalidation_jobs);
    w->invalidations_due = false;
    change->invalidates = true;
    int rc = make_change(w, change, false);
    finish_all(w, &invalidation_jobs, rc == 0);
    wake_owner(w);
}

static void write_frame(struct writer *w, struct change *change)
{
    struct job *job = STAILQ_FIRST(&w->puts);
    change->frame = &job->frame;
    change->is_purge = job->is_purge;
    change->retries = job->retries;
    int rc = make_change(w, change, job->retries < RETRIES_MAX);
    if (change_lacks_room(rc) && job->retries < RETRIES_MAX)
        job->retries++;
    else if (rc != 0 || change->complete)
        finish_first(w, &w->puts, rc == 0 && !change->was_purged);
}

static void continue_scan(struct writer *w, struct change *change)
{
    bool may_retry = !w->shared.evictor.disk_is_full;
    change->scan = STAILQ_FIRST(&w->scans)->scan;
    int rc = make_change(w, change, may_retry);
    if (rc == 0 ? change->scan->finished : !(may_retry && fault_is_lack_of_space(rc)))
        finish_first(w, &w->scans, rc == 0);
}

static void sweep(struct writer *w, struct change *change)
{
    int rc = make_change(w, change, !w->shared.evictor.disk_is_full);
    /* The rest waits for the next round rather than keep answers waiting. */
    w->sweep_due = rc == 0 && !change->complete && STAILQ_EMPTY(&w->puts);
}

/* A listing waits for the puts before it, so that it has every answer that a caller has seen. */
static bool can_scan(const struct writer *w)
{
    const struct job *job = STAILQ_FIRST(&w->scans), *put = STAILQ_FIRST(&w->puts);
    return job != NULL && (job->scan->purges || put == NULL || put->number > job->number);
}

/* The work is chosen once the lock is ours, so writer_stop() can take jobs from a stuck thread. */
static void write_next(struct writer *w)
{
    struct change change = {{w->db}, &w->shared, .is_periodic = w->sweep_due};
    w->state = WRITER_BLOCKED;
    pthread_mutex_unlock(&w->mutex);
    int rc = change_begin(&change);
    pthread_mutex_lock(&w->mutex);
    change.max_size = w->shared.options.max_size;
    w->scan_is_next = !w->scan_is_next || STAILQ_EMPTY(&w->puts);
    if (rc != 0) {
        if (!note_failure(w, rc, "write to"))
            fail_queued(w);
    } else if (w->invalidations_due) {
        write_invalidations(w, &change);
    } else if (w->scan_is_next && can_scan(w)) {
        continue_scan(w, &change);
    } else if (w->sweep_due || STAILQ_EMPTY(&w->puts)) {
        sweep(w, &change);
    } else {
        write_frame(w, &change);
    }
}

static void reopen(struct writer *w)
{
    uint64_t max_size = w->shared.options.max_size;
    w->state = WRITER_BLOCKED;
    pthread_mutex_unlock(&w->mutex);
    struct db *db = recover_open(&w->shared.options, max_size, &w->shared.reports);
    pthread_mutex_lock(&w->mutex);
    w->db = db;
    w->invalidations_due |= intents_exist(&w->shared.intents); /* a new file lacks them */
    w->remap_due = max_size != w->shared.options.max_size;
    w->next_sweep_ms = clock_ms(CLOCK_MONOTONIC) + (db != NULL ? 0 : REOPEN_MS);
}

/* Returns false when the thread is to end. */
static bool await_work(struct writer *w)
{
    w->state = WRITER_IDLE;
    for (;; wait_until(w, w->next_sweep_ms)) {
        uint64_t now = clock_ms(CLOCK_MONOTONIC);
        if (now >= w->next_sweep_ms) {
            w->next_sweep_ms = now + SWEEP_MS;
            w->sweep_due = true;
            w->invalidations_due |= invalidations_are_pending(&w->shared.invalidations);
        }
        bool has_jobs = w->invalidations_due || !STAILQ_EMPTY(&w->puts) || !STAILQ_EMPTY(&w->scans);
        if (w->fault != 0 || w->out_of_time || (w->stopping && !has_jobs))
            return false;
        if (w->remap_due && w->db != NULL)
            wake_owner(w);
        else if (has_jobs || w->sweep_due)
            return true;
    }
}

static void destroy(struct writer *w)
{
    if (w->db != NULL)
        recover_close(w->db, w->fault, &w->shared.reports);
    reports_free(&w->shared.reports);
    free(w->shared.invalidations.items);
    buf_free(&w->shared.intents.rows);
    free((char *)w->shared.options.dir);
    free((char *)w->shared.options.state_dir);
    pthread_cond_destroy(&w->changed);
    pthread_mutex_destroy(&w->mutex);
    free(w);
}

static void *run(void *context)
{
    struct writer *w = context;
    pthread_mutex_lock(&w->mutex);
    while (await_work(w)) {
        if (w->db == NULL && w->sweep_due) {
            reopen(w);
            wake_owner(w);
        }
        if (w->db == NULL)
            fail_queued(w);
        else
            write_next(w);
    }
    w->state = WRITER_ENDED;
    wake_owner(w);
    bool orphaned = w->orphaned;
    pthread_mutex_unlock(&w->mutex);
    if (orphaned)
        destroy(w);
    return NULL;
}

/* What a new thread takes over from the one that ended with a fault. */
struct handover {
    struct writer *writer;
    pthread_t thread;
    struct db *db;
    int fault;
};

/* A new store gets a new thread: after a fault, only the old thread's exit frees its write lock. */
static void *take_over(void *context)
{
    struct handover former = *(struct handover *)context;
    free(context);
    pthread_join(former.thread, NULL);
    recover_close(former.db, former.fault, &former.writer->shared.reports);
    return run(former.writer);
}

static void start_thread(struct writer *w, void *(*function)(void *), void *context)
{
    w->state = WRITER_BLOCKED;
    if (pthread_create(&w->thread, NULL, function, context) != 0)
        abort(); /* as when memory runs out */
}

struct writer *writer_start(const struct store_options *options)
{
    struct writer *w = xcalloc(1, sizeof *w);
    w->shared.options = *options;
    w->shared.options.dir = xstrdup(options->dir);
    w->shared.options.state_dir = options->state_dir != NULL ? xstrdup(options->state_dir) : NULL;
    w->map = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    STAILQ_INIT(&w->puts);
    STAILQ_INIT(&w->scans);
    STAILQ_INIT(&w->invalidation_jobs);
    STAILQ_INIT(&w->finished);
    w->mutex = w->shared.invalidations.mutex = w->shared.intents.mutex = w->shared.reports.mutex =
        (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&w->changed, &monotonic);

    pthread_mutex_lock(&w->mutex);
    reopen(w);
    start_thread(w, run, w);
    pthread_mutex_unlock(&w->mutex);
    return w;
}

struct shared *writer_shared(struct writer *w)
{
    return &w->shared;
}

static void enqueue(struct writer *w, struct jobs *queue, struct job *job)
{
    size_t size = frame_size(&job->frame);
    /* A backlog of answers leaves room for the jobs that keep the store right. */
    bool full = job->frame.entry.id != 0
                    ? w->queued_jobs >= QUEUE_JOBS_MAX || w->queued_bytes >= QUEUE_BYTES_MAX
                    : w->queued_jobs >= 2 * (size_t)QUEUE_JOBS_MAX;
    if (full)
        reports_add(&w->shared.reports, CAUSE_BACKLOG,
                    "writes to the store in %s fall behind; some answers are served but not stored",
                    w->shared.options.dir);
    if (full || w->stopping) {
        finish(w, job, false);
        return;
    }
    job->number = ++w->last_job_number;
    w->queued_jobs++;
    w->queued_bytes += size;
    STAILQ_INSERT_TAIL(queue, job, link);
}

static void signal_and_unlock(struct writer *w)
{
    pthread_mutex_unlock(&w->mutex);
    pthread_cond_broadcast(&w->changed);
}

void writer_add(struct writer *w, struct job *job)
{
    size_t size = frame_size(&job->frame);
    pthread_mutex_lock(&w->mutex);
    if (job->scan != NULL) {
        enqueue(w, &w->scans, job);
    } else if (size <= w->shared.options.max_size / 2) {
        enqueue(w, &w->puts, job);
    } else {
        reports_add(&w->shared.reports, CAUSE_OVERSIZED,
                    "an entry of %zu bytes is too large for the store, at over half of max_size; "
                    "such answers are served but not stored",
                    size);
        finish(w, job, false);
    }
    signal_and_unlock(w);
}

void writer_invalidate(struct writer *w, struct job *job)
{
    pthread_mutex_lock(&w->mutex);
    if (job != NULL)
        enqueue(w, &w->invalidation_jobs, job);
    w->invalidations_due = !w->out_of_time;
    signal_and_unlock(w);
}

void writer_take_finished(struct writer *w, struct jobs *finished)
{
    pthread_mutex_lock(&w->mutex);
    STAILQ_CONCAT(finished, &w->finished);
    pthread_mutex_unlock(&w->mutex);
}

void writer_set_max_size(struct writer *w, uint64_t max_size)
{
    pthread_mutex_lock(&w->mutex);
    if (max_size != w->shared.options.max_size)
        w->remap_due = w->sweep_due = true;
    w->shared.options.max_size = max_size;
    signal_and_unlock(w);
}

void writer_read_failed(struct writer *w, int rc)
{
    pthread_mutex_lock(&w->mutex);
    note_failure(w, rc, "read");
    pthread_mutex_unlock(&w->mutex);
}

static void remap_if_due(struct writer *w)
{
    if (!w->remap_due || w->state != WRITER_IDLE || w->db == NULL || w->fault != 0)
        return;
    w->remap_due = false;
    w->fault =
        db_remap(w->db, w->shared.options.max_size); /* a failure leaves LMDB without a map */
    pthread_cond_broadcast(&w->changed);
}

static const struct db *readable_db(const struct writer *w)
{
    return w->fault == 0 && !w->stopping ? w->db : NULL;
}

const struct db *writer_borrow(struct writer *w)
{
    pthread_rwlock_rdlock(&w->map);
    pthread_mutex_lock(&w->mutex);
    const struct db *db = readable_db(w);
    pthread_mutex_unlock(&w->mutex);
    if (db == NULL)
        writer_give_back(w);
    return db;
}

void writer_give_back(struct writer *w)
{
    pthread_rwlock_unlock(&w->map);
}

static void restart_if_ended(struct writer *w)
{
    if (w->state != WRITER_ENDED || w->stopping)
        return;
    struct handover *former = xmalloc(sizeof *former);
    *former = (struct handover){w, w->thread, w->db, w->fault};
    w->db = NULL;
    w->fault = 0;
    w->next_sweep_ms = 0;
    start_thread(w, take_over, former);
}

const struct db *writer_sync(struct writer *w)
{
    pthread_mutex_lock(&w->mutex);
    if (w->remap_due || w->state == WRITER_ENDED) {
        pthread_mutex_unlock(&w->mutex);
        pthread_rwlock_wrlock(&w->map); /* this is rare, and a borrower only copies one entry */
        pthread_mutex_lock(&w->mutex);
        remap_if_due(w);
        restart_if_ended(w);
        pthread_rwlock_unlock(&w->map);
    }
    const struct db *db = readable_db(w);
    pthread_mutex_unlock(&w->mutex);
    return db;
}

struct store_usage writer_usage(struct writer *w)
{
    pthread_mutex_lock(&w->mutex);
    struct store_usage usage = {.max_size = w->shared.options.max_size,
                                .evictions = w->evictions,
                                .failed_writes = w->failed_writes};
    pthread_mutex_unlock(&w->mutex);
    return usage;
}

void writer_stop(struct writer *w)
{
    uint64_t deadline = clock_ms(CLOCK_MONOTONIC) + STOP_MS;
    pthread_mutex_lock(&w->mutex);
    w->stopping = true;
    w->invalidations_due |= invalidations_are_pending(&w->shared.invalidations);
    pthread_cond_broadcast(&w->changed);
    while (w->state != WRITER_ENDED && clock_ms(CLOCK_MONOTONIC) < deadline) {
        remap_if_due(w);
        wait_until(w, deadline);
    }
    w->out_of_time = true;
    while (w->state == WRITER_WORKING)
        pthread_cond_wait(&w->changed, &w->mutex);
    fail_queued(w);
    pthread_mutex_unlock(&w->mutex);
}

void writer_free(struct writer *w)
{
    pthread_mutex_lock(&w->mutex);
    /* A thread that waits for another process cannot be interrupted. It cleans up if it can. */
    bool stuck = w->orphaned = w->state != WRITER_ENDED;
    pthread_t thread = w->thread;
    pthread_mutex_unlock(&w->mutex);
    if (stuck) {
        pthread_detach(thread);
    } else {
        pthread_join(thread, NULL);
        destroy(w);
    }
}
