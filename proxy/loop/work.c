#include "proxy/loop/work.h"

#include <sched.h>
#include <uv.h>

#include "base/alloc.h"

struct job {
    uv_work_t request;
    void (*work)(void *context);
    void (*done)(void *context);
};

static size_t jobs;
static _Thread_local bool is_in_pool;

static void on_work(uv_work_t *request)
{
    /* On Linux this names the calling thread: a batch thread never preempts the loop on waking. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    is_in_pool = true;
    CONTAINER_OF(request, struct job, request)->work(request->data);
}

static void on_done(uv_work_t *request, int status)
{
    (void)status; /* nothing cancels a job */
    struct job *job = CONTAINER_OF(request, struct job, request);
    jobs--;
    job->done(request->data);
    free(job);
}

void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context)
{
    if (!work_is_large(size) || is_in_pool) {
        work(context);
        done(context);
        return;
    }
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){.request.data = context, .work = work, .done = done};
    jobs++;
    uv_queue_work(uv_default_loop(), &job->request, on_work, on_done);
}

bool work_is_idle(void)
{
    return jobs == 0;
}
