#include "tests/unit/core/fake_loop.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "cache/freshness.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

struct timer {
    void (*expired)(void *context);
    void *context;
    uint64_t due_ms; /* UINT64_MAX while it is stopped */
    TAILQ_ENTRY(timer) link;
};

struct job {
    void (*work)(void *context);
    void (*done)(void *context);
    void *context;
    STAILQ_ENTRY(job) link;
};

static TAILQ_HEAD(, timer) timers = TAILQ_HEAD_INITIALIZER(timers);
static STAILQ_HEAD(, job) jobs = STAILQ_HEAD_INITIALIZER(jobs);
static _Atomic uint64_t now_ms = 1000000; /* the store's thread reads it too */
static unsigned timer_count;

uint64_t loop_now_ms(void)
{
    return now_ms;
}

uint64_t clock_now_us(void)
{
    return now_ms * 1000;
}

struct moment fake_moment_now(void) __asm__("__wrap_moment_now");
struct moment fake_moment_now(void)
{
    /* In the year 2100, so that the store's own sweeps find nothing that has expired. */
    return (struct moment){UINT64_C(4102444800000) + now_ms, now_ms, 1};
}

struct timer *timer_new(void (*expired)(void *context), void *context)
{
    struct timer *timer = xmalloc(sizeof *timer);
    *timer = (struct timer){expired, context, UINT64_MAX};
    TAILQ_INSERT_TAIL(&timers, timer, link);
    timer_count++;
    return timer;
}

void timer_start(struct timer *timer, uint64_t after_ms)
{
    timer->due_ms = now_ms + after_ms;
}

void timer_stop(struct timer *timer)
{
    timer->due_ms = UINT64_MAX;
}

void timer_free(struct timer *timer)
{
    if (timer == NULL)
        return;
    TAILQ_REMOVE(&timers, timer, link);
    timer_count--;
    free(timer);
}

unsigned fake_timer_count(void)
{
    return timer_count;
}

void fake_advance(uint64_t ms)
{
    uint64_t until_ms = now_ms + ms;
    for (;;) {
        struct timer *first = NULL, *timer;
        TAILQ_FOREACH (timer, &timers, link)
            if (timer->due_ms <= until_ms && (first == NULL || timer->due_ms < first->due_ms))
                first = timer;
        if (first == NULL)
            break;
        now_ms = first->due_ms;
        timer_stop(first);
        first->expired(first->context);
    }
    now_ms = until_ms;
}

void work_run(size_t size, void (*work)(void *context), void (*done)(void *context), void *context)
{
    (void)size;
    struct job *job = xmalloc(sizeof *job);
    *job = (struct job){work, done, context};
    STAILQ_INSERT_TAIL(&jobs, job, link);
}

bool fake_run_job(void)
{
    struct job *job = STAILQ_FIRST(&jobs);
    if (job == NULL)
        return false;
    STAILQ_REMOVE_HEAD(&jobs, link);
    job->work(job->context);
    job->done(job->context);
    free(job);
    return true;
}
