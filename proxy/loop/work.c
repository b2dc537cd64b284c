#include "proxy/loop/work.h"

#include <sched.h>
#include <sys/queue.h>
#include <uv.h>

#include "base/alloc.h"

struct job {
    uv_work_t request;
    void (*work)(void *context);
    void (*done)(void *context);
    STAILQ_ENTRY(job) link;
};

/* The handles exist while small jobs wait. The check handle runs them right after the loop has
 * polled, and the idle handle keeps that poll from blocking. */
struct turn_end {
    uv_check_t check;
    uv_idle_t idle;
    unsigned open_handles;
};

static STAILQ_HEAD(, job) small_jobs = STAILQ_HEAD_INITIALIZER(small_jobs);
static struct turn_end *turn_end;
static size_t job_count;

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
    job->done(request->data);
    free(job);
}

static void on_idle(uv_idle_t *handle)
{
    (void)handle;
}

static void on_closed(uv_handle_t *handle)
{
    struct turn_end *handles = handle->data;
    if (--handles->open_handles == 0)
        free(handles);
}

static void on_check(uv_check_t *handle)
{
    for (struct job *job; (job = STAILQ_FIRST(&small_jobs)) != NULL;) {
        STAILQ_REMOVE_HEAD(&small_jobs, link);
        job->work(job->request.data);
        on_done(&job->request, 0);
    }
    uv_close((uv_handle_t *)handle, on_closed);
    uv_close((uv_handle_t *)&turn_end->idle, on_closed);
    turn_end = NULL;
}

static void await_turn_end(void)
{
    turn_end = xmalloc(sizeof *turn_end);
    turn_end->open_handles = 2;
    turn_end->check.data = turn_end->idle.data = turn_end;
    uv_check_init(uv_default_loop(), &turn_end->check);
    uv_check_start(&turn_end->check, on_check);
    uv_idle_init(uv_default_loop(), &turn_end->idle);
    uv_idle_start(&turn_end->idle, on_idle);
}

void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context)
{
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.request.data = context, .work = work, .done = done};
    job_count++;
    if (work_is_large(size)) {
        uv_queue_work(uv_default_loop(), &job->request, on_work, on_done);
        return;
    }
    STAILQ_INSERT_TAIL(&small_jobs, job, link);
    if (turn_end == NULL)
        await_turn_end();
}

void work_finish(void)
{
    while (job_count > 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}
