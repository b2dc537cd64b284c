#include "proxy/core/features/suspect_log.h"

#include <sys/param.h>

#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

enum {
    TURN_WAIT_MS = 2000, /* the longest that a flight waits for others to finish */
    PAUSE_MS = 10000,    /* how long nobody waits, once a call has proved too slow to wait for */
};

/*
 * A line says nothing of which call it is about, so a flight that asks again does so alone: it
 * waits for the running calls, and later ones wait for it. A flight's slot counts its retries.
 */
struct suspect_log {
    struct feature feature;
    struct waits queue;
    struct timer *timer;
    struct flight *alone; /* the retry that is running, or NULL */
    uint64_t moved_ms;    /* when the queue was begun, or a flight last got its turn */
    uint64_t paused_until_ms;
};

static struct suspect_log *log_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct suspect_log, feature);
}

static void leave(struct wait *wait)
{
    struct suspect_log *log = wait->target;
    TAILQ_REMOVE(&log->queue, wait, link);
    timer_start(log->timer, 0);
}

static void advance(void *context)
{
    struct suspect_log *log = context;
    struct wait *wait;
    while ((wait = TAILQ_FIRST(&log->queue)) != NULL) {
        struct flight *flight = CONTAINER_OF(wait, struct flight, wait);
        bool is_retry = flight->slots[log->feature.slot].number > 0;
        uint64_t now_ms = loop_now_ms();
        if (now_ms - log->moved_ms >= TURN_WAIT_MS)
            log->paused_until_ms = MAX(log->paused_until_ms, now_ms + PAUSE_MS);
        if (log->alone == NULL &&
            (!is_retry || upstream_status(log->feature.pipeline->upstream).running == 0)) {
            log->alone = is_retry ? flight : NULL;
            log->moved_ms = now_ms;
        } else if (now_ms < wait->deadline_ms && now_ms >= log->paused_until_ms) {
            timer_start(log->timer, MIN(wait->deadline_ms, log->moved_ms + TURN_WAIT_MS) - now_ms);
            return;
        }
        TAILQ_REMOVE(&log->queue, wait, link);
        wait_wake(wait, WAIT_DONE);
    }
}

static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    struct suspect_log *log = log_of(feature);
    bool is_free = log->alone == NULL && TAILQ_EMPTY(&log->queue);
    /* A refresh that depends on its caller's session has to ask while that is still there. */
    if ((is_free && flight->slots[feature->slot].number == 0) ||
        loop_now_ms() < log->paused_until_ms || !request_is_tool(&flight->request) ||
        (flight->leader == NULL && flight->request.has_own_key))
        return HOOK_GO_ON;
    if (is_free)
        log->moved_ms = loop_now_ms();
    flight->wait.deadline_ms = loop_now_ms() + MIN(TURN_WAIT_MS, flight->request.timeout_ms / 4);
    wait_begin(&flight->wait, leave, log);
    TAILQ_INSERT_TAIL(&log->queue, &flight->wait, link);
    timer_start(log->timer, 0);
    return HOOK_WAIT;
}

static void on_call_ended(struct feature *feature, struct flight *flight)
{
    struct suspect_log *log = log_of(feature);
    if (log->alone == flight)
        log->alone = NULL;
    if (!TAILQ_EMPTY(&log->queue))
        timer_start(log->timer, 0);
}

/* The mark never quotes the line, which may hold a secret. */
static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    const struct request *request = &flight->request;
    if (!flight->reply.logged_trouble || !request_is_tool(request) ||
        request->origin == ORIGIN_PROXY || code_is_upstream_failure(flight_code(flight)))
        return HOOK_GO_ON;

    /* The line may be about another call. A tool that is cached can safely run twice. */
    bool is_cached = request->policy->rule.ttl_ms > 0 && request->cache_use < CACHE_BYPASS &&
                     !rule_invalidates(&request->policy->rule);
    if (flight->reply.overlapped && is_cached && !flight->reply.asked && flight->leader != NULL &&
        flight->slots[feature->slot].number++ == 0)
        return HOOK_REFUSE;
    flight->suspect = "the server logged an error during this call, so the answer may be wrong or "
                      "incomplete";
    flight_refuse(flight, NOT_STORED_SUSPECT);
    return HOOK_GO_ON;
}

static void stop(struct feature *feature)
{
    log_of(feature)->paused_until_ms = UINT64_MAX;
    advance(log_of(feature));
}

static void free_feature(struct feature *feature)
{
    timer_free(log_of(feature)->timer);
}

void suspect_log_add(struct pipeline *pipeline)
{
    struct suspect_log *log = xmalloc(sizeof *log);
    *log = (struct suspect_log){{.before_ask = before_ask,
                                 .cancelled = on_call_ended,
                                 .after_reply = on_call_ended,
                                 .before_store = before_store,
                                 .flight_freed = on_call_ended,
                                 .stop = stop,
                                 .free = free_feature},
                                .timer = timer_new(advance, log)};
    TAILQ_INIT(&log->queue);
    pipeline_add(pipeline, &log->feature);
}
