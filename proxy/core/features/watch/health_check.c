#include "proxy/core/features/watch/health_check.h"

#include "proxy/core/call.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

enum { NUDGE_INTERVAL_MS = 1000, CONFIRM_WAIT_MS = 5000 };

/* A flight's slot has the count of failures when it asked, and later the number of its wait. */

static struct health_check *check_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct health_check, feature);
}

static void mark_failed(struct flight *flight)
{
    flight->suspect = "the server's health check failed, so this answer may be empty or incomplete";
    flight_refuse(flight, NOT_STORED_SUSPECT);
}

static void leave(struct wait *wait)
{
    TAILQ_REMOVE(&((struct health_check *)wait->target)->waits, wait, link);
}

static struct flight *oldest(const struct health_check *check)
{
    struct wait *wait = TAILQ_FIRST(&check->waits);
    return wait != NULL ? CONTAINER_OF(wait, struct flight, wait) : NULL;
}

static void release(struct flight *flight)
{
    leave(&flight->wait);
    wait_wake(&flight->wait, WAIT_DONE);
}

void health_check_report(struct health_check *check, uint64_t number, bool is_healthy)
{
    for (struct flight *f; (f = oldest(check)) && f->slots[check->feature.slot].number <= number;) {
        if (!is_healthy)
            mark_failed(f);
        release(f);
    }
}

static void on_timer(void *context)
{
    struct health_check *check = context;
    struct flight *f;
    while ((f = oldest(check)) != NULL && f->wait.deadline_ms <= loop_now_ms()) {
        if (f->suspect == NULL)
            f->suspect =
                "the server's health check did not answer in time, so this answer is unconfirmed";
        flight_refuse(f, NOT_STORED_SUSPECT);
        release(f);
    }
    if (f != NULL)
        timer_start(check->timer, f->wait.deadline_ms - loop_now_ms());
}

/* While the check fails, the upstream's answer would be suspect, and the stale one would be served
 * in its place. A poll is asked for now and then, so that a recovery is soon noticed. */
static enum hook_result on_found(struct feature *feature, struct call *call,
                                 const struct freshness *freshness)
{
    (void)call;
    struct health_check *check = check_of(feature);
    if (freshness->state == FRESH || !freshness->if_error || !feature->pipeline->is_unhealthy)
        return HOOK_GO_ON;
    if (loop_now_ms() - check->nudged_ms >= NUDGE_INTERVAL_MS) {
        check->nudged_ms = loop_now_ms();
        check->poll(check->context);
    }
    return HOOK_REFUSE;
}

static bool is_checked(const struct flight *flight)
{
    return request_is_tool(&flight->request) && flight->request.origin != ORIGIN_PROXY;
}

static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    struct health_check *check = check_of(feature);
    flight->slots[feature->slot].number = check->failures;
    /* If this poll succeeds, the upstream was well again from the start of the call. */
    if (feature->pipeline->is_unhealthy && is_checked(flight))
        check->poll(check->context);
    return HOOK_GO_ON;
}

/* An imported answer was checked by the proxy that fetched it. */
static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    struct health_check *check = check_of(feature);
    const struct rule *rule = &flight->request.policy->rule;
    bool is_cached = rule->ttl_ms > 0 || rule->not_found_ttl_ms > 0;
    if (!check->is_active || !is_checked(flight) || flight->reply.owner != NULL ||
        flight->write.imported != NULL || code_is_upstream_failure(flight_code(flight)))
        return HOOK_GO_ON;
    if (check->failures != flight->slots[feature->slot].number ||
        (!is_cached && feature->pipeline->is_unhealthy)) {
        mark_failed(flight);
        return HOOK_GO_ON;
    }
    if (!is_cached)
        return HOOK_GO_ON;
    if (TAILQ_EMPTY(&check->waits))
        timer_start(check->timer, CONFIRM_WAIT_MS);
    flight->slots[feature->slot].number = ++check->last_number;
    flight->wait.deadline_ms = loop_now_ms() + CONFIRM_WAIT_MS;
    wait_begin(&flight->wait, leave, check);
    TAILQ_INSERT_TAIL(&check->waits, &flight->wait, link);
    check->poll(check->context);
    return HOOK_WAIT;
}

static void configure(struct feature *feature, struct settings *settings)
{
    const struct config *config = settings->config;
    bool is_on = false;
    for (size_t i = 0; i < config->watch_count; i++)
        is_on |= config->watches[i].health;
    feature->found = is_on ? on_found : NULL;
    feature->before_ask = is_on ? before_ask : NULL;
    feature->before_store = is_on ? before_store : NULL;
}

static void stop(struct feature *feature)
{
    check_of(feature)->is_active = false;
    health_check_report(check_of(feature), UINT64_MAX, false);
}

static void free_feature(struct feature *feature)
{
    timer_free(check_of(feature)->timer);
}

struct health_check *health_check_add(struct pipeline *pipeline, void (*poll)(void *context),
                                      void *context)
{
    struct health_check *check = xmalloc(sizeof *check);
    *check = (struct health_check){{.configure = configure, .stop = stop, .free = free_feature},
                                   .poll = poll,
                                   .context = context,
                                   .timer = timer_new(on_timer, check)};
    TAILQ_INIT(&check->waits);
    pipeline_add(pipeline, &check->feature);
    return check;
}
