#include "proxy/loop/work.h"

#include <limits.h>
#include <sched.h>
#include <sys/queue.h>
#include <uv.h>

#include "base/alloc.h"
#include "proxy/loop/timer.h"

struct job {
    uv_work_t request;
    void (*work)(void *context);
    void (*done)(void *context);
    struct lane *lane; /* NULL for a small job */
    STAILQ_ENTRY(job) link;
};

/* Jobs wait here and not in libuv's queue, which is one line for all sizes. */
struct lane {
    size_t from_size;
    unsigned threads; /* the most that this lane and those of larger jobs use together */
    unsigned running;
    STAILQ_HEAD(, job) waiting;
};

/* libuv's pool has four threads. */
static struct lane lanes[] = {
    {4 << 20, 2, 0, STAILQ_HEAD_INITIALIZER(lanes[0].waiting)},
    {256 << 10, 3, 0, STAILQ_HEAD_INITIALIZER(lanes[1].waiting)},
    {WORK_LARGE, UINT_MAX, 0, STAILQ_HEAD_INITIALIZER(lanes[2].waiting)},
};

static STAILQ_HEAD(, job) small_jobs = STAILQ_HEAD_INITIALIZER(small_jobs);
static struct timer *turn_end; /* exists while small jobs wait */
static size_t job_count;

static void start_waiting(void);

static void on_work(uv_work_t *request)
{
    /* On Linux this names the calling thread: a batch thread never preempts the loop on waking. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    CONTAINER_OF(request, struct job, request)->work(request->data);
}

static void on_done(uv_work_t *request, int status)
{
    (void)status; /* nothing cancels a job */
    struct job *job = CONTAINER_OF(request, struct job, request);
    job_count--;
    if (job->lane != NULL) {
        job->lane->running--;
        start_waiting();
    }
    job->done(request->data);
    free(job);
}

/* Whether one more job in this lane would leave every lane within its threads. */
static bool has_thread(const struct lane *wanted)
{
    unsigned running = 0;
    for (const struct lane *lane = lanes; lane < lanes + COUNT(lanes); lane++) {
        running += lane->running;
        if (lane >= wanted && running >= lane->threads)
            return false;
    }
    return true;
}

/* The largest first: they can never take all the threads, but smaller ones could take theirs. */
static void start_waiting(void)
{
    for (struct lane *lane = lanes; lane < lanes + COUNT(lanes); lane++) {
        for (struct job *job; (job = STAILQ_FIRST(&lane->waiting)) != NULL && has_thread(lane);) {
            STAILQ_REMOVE_HEAD(&lane->waiting, link);
            lane->running++;
            uv_queue_work(uv_default_loop(), &job->request, on_work, on_done);
        }
    }
}

static void run_small_jobs(void *context)
{
    (void)context;
    for (struct job *job; (job = STAILQ_FIRST(&small_jobs)) != NULL;) {
        STAILQ_REMOVE_HEAD(&small_jobs, link);
        job->work(job->request.data);
        on_done(&job->request, 0);
    }
    timer_free(turn_end);
    turn_end = NULL;
}

void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.request.data = context, .work = work, .done = done};
    job_count++;
    if (work_is_large(size)) {
        for (job->lane = lanes; size < job->lane->from_size;)
            job->lane++;
        STAILQ_INSERT_TAIL(&job->lane->waiting, job, link);
        start_waiting();
        return;
    }
    STAILQ_INSERT_TAIL(&small_jobs, job, link);
    if (turn_end == NULL) {
        turn_end = timer_new(run_small_jobs, NULL);
        timer_start(turn_end, 0);
    }
}

void work_finish(void)
{
    while (job_count > 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}
