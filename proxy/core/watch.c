#include "proxy/core/watch.h"

#include <sys/param.h>

#include "base/log.h"
#include "proxy/core/invalidation.h"
#include "proxy/core/shared_tier.h"
#include "proxy/loop/timer.h"

enum { FIRST_POLL_WAIT_MS = 5000 };

#define EACH_WATCH(w, all)                                                                         \
    struct watch *w = (all)->items;                                                                \
    (w) < (all)->items + (all)->count;                                                             \
    (w)++

static struct store *store_of(const struct watches *watches)
{
    return watches->pipeline->flights.cache->store;
}

/* The health check */

/* A watch that has never worked is more likely misconfigured than a sign of an outage. */
static bool checks_health(const struct watch *watch)
{
    return watch->config->health && (watch->has_worked || !watch->has_polled);
}

static void poll_for_health(void *context)
{
    for (EACH_WATCH(watch, (struct watches *)context))
        if (checks_health(watch) && !watch->is_polling)
            timer_start(watch->timer, 0);
}

/* Sums up the watches, and ends the waits that every one of them has confirmed. */
static void update_health(struct watches *watches)
{
    struct health_check *check = &watches->pipeline->flights.health;
    uint64_t confirmed = UINT64_MAX;
    check->is_active = check->is_failing = false;
    for (EACH_WATCH(watch, watches)) {
        if (checks_health(watch)) {
            check->is_active = true;
            check->is_failing |= watch->is_failing;
            confirmed = MIN(confirmed, watch->confirmed);
        }
    }
    health_check_report(check, confirmed, true);
}

/* Polling */

/* It has a generation once the health check has failed without ever having worked. The store holds
 * that, since the answers from that time outlive a restart. */
static struct key unchecked_tag(const struct watch *watch)
{
    return KEY_OF(SPAN("unchecked mark"), key_span(&watch->tag));
}

static void note_failure(struct watch *watch, const struct cached_response *response)
{
    struct buf scratch = {0};
    watch->error = span_dup(response->answer.code != 0
                                ? js_text(js_get(response->answer.payload, "message"), &scratch)
                                : SPAN("its answer matches no_cache_match"));
    buf_free(&scratch);
    log_at(watch->is_failing ? LEVEL_DEBUG : LEVEL_WARNING, "watch %s failed: %s",
           watch->config->name, watch->error);
    if (!watch->has_worked && !watch->has_polled)
        log_error("watch %s has never succeeded, so it invalidates nothing%s until it does; see "
                  "that %s works",
                  watch->config->name, watch->config->health ? " and checks no answer" : "",
                  watch->config->endpoint);
    struct key unchecked = unchecked_tag(watch);
    if (!watch->has_worked && !watch->has_polled && watch->config->health)
        store_invalidate(store_of(watch->watches), &unchecked, NULL, NULL);
    watch->is_failing = true;
}

static void note_success(struct watch *watch, const struct cached_response *response)
{
    struct cache *cache = watch->watches->pipeline->flights.cache;
    struct key seen = KEY_OF(response->answer.payload), unchecked = unchecked_tag(watch);
    if (watch->is_failing)
        log_info("watch %s works again", watch->config->name);
    /* So the failures were an outage after all, and answers from that time went unchecked. */
    if (!watch->has_worked && store_generation_gain(cache->store, &unchecked) != 0)
        invalidate_tag(cache, &watch->call.policy->upstream_tag);
    bool is_change = store_observe(cache->store, &watch->tag, &seen);
    if (cache->shared != NULL)
        shared_tier_observe(cache->shared, &watch->tag, &seen, is_change);
    if (is_change) {
        log_debug("watch %s saw a change", watch->config->name);
        watch->changed_at_ms = watch->polled_at_ms;
    }
    watch->is_failing = false;
    watch->has_worked = true;
    watch->confirmed = watch->covers;
}

static void release_calls(void *context)
{
    struct watches *watches = context;
    update_health(watches);
    if (watches->pipeline->awaits_watches) {
        watches->pipeline->awaits_watches = false;
        pipeline_wake(watches->pipeline);
    }
}

void watches_poll(struct watches *watches, const struct key *tag)
{
    for (EACH_WATCH(watch, watches))
        if (memcmp(&watch->tag, tag, sizeof *tag) == 0 && !watch->is_polling)
            timer_start(watch->timer, 0);
}

bool watches_have_polled(const struct watches *watches)
{
    for (EACH_WATCH(watch, watches))
        if (!watch->has_polled)
            return false;
    return true;
}

static void on_polled(struct call *call)
{
    struct watch *watch = CONTAINER_OF(call, struct watch, call);
    struct watches *all = watch->watches;
    struct health_check *check = &all->pipeline->flights.health;
    const struct cached_response *response = call->served.response;
    free(watch->error);
    watch->error = NULL;
    watch->polled_at_ms = moment_now().wall_ms;
    if (response->answer.code != 0 || response->no_cache)
        note_failure(watch, response);
    else
        note_success(watch, response);
    call_end(call);
    watch->is_polling = false;
    watch->has_polled = true;

    if (checks_health(watch) && watch->is_failing) {
        check->failures++;
        check->is_failing = true;
        health_check_report(check, check->last_number, false);
    }
    update_health(all);
    /* An answer that came during this poll needs another. */
    bool is_awaited =
        checks_health(watch) && !watch->is_failing && watch->covers < check->last_number;
    uint64_t took_ms = loop_now_ms() - watch->started_ms, every_ms = watch->config->every_ms;
    timer_start(watch->timer, is_awaited || took_ms >= every_ms ? 1 : every_ms - took_ms);
    if (watches_have_polled(all))
        release_calls(all);
    if (all->on_polled != NULL)
        all->on_polled(all->context);
}

static void poll_now(void *context)
{
    struct watch *watch = context;
    watch->is_polling = true;
    watch->started_ms = loop_now_ms();
    watch->covers = watch->watches->pipeline->flights.health.last_number;
    watch->call = (struct call){
        .options.query = span_of(watch->config->query),
        .origin = ORIGIN_PROXY,
        .cache_use = CACHE_BYPASS,
        .name = span_of(watch->config->endpoint),
        .arguments = span_trim(span_of(watch->config->arguments)),
        .done = on_polled,
    };
    if (call_start(watch->watches->pipeline, &watch->call))
        on_polled(&watch->call);
}

void watches_start(struct watches *watches, struct pipeline *pipeline, struct settings *settings)
{
    const struct config *config = settings->config;
    struct health_check *check = &pipeline->flights.health;
    *watches = (struct watches){pipeline, settings_ref(settings)};
    watches->count = config->cache.off ? 0 : config->watch_count;
    watches->items = xcalloc(watches->count + 1, sizeof *watches->items);
    watches->first_poll_timer = timer_new(release_calls, watches);
    timer_start(watches->first_poll_timer, watches->count > 0 ? FIRST_POLL_WAIT_MS : 0);
    check->poll = poll_for_health;
    check->context = watches;
    for (EACH_WATCH(watch, watches)) {
        watch->watches = watches;
        watch->config = &config->watches[watch - watches->items];
        watch->tag = policy_watch_tag(config, watch->config);
        watch->has_worked = store_generation_gain(store_of(watches), &watch->tag) != 0;
        watch->timer = timer_new(poll_now, watch);
        timer_start(watch->timer, 0);
        check->is_active |= watch->config->health;
    }
}

void watches_stop(struct watches *watches)
{
    for (EACH_WATCH(watch, watches)) {
        if (watch->is_polling)
            call_end(&watch->call);
        timer_free(watch->timer);
        free(watch->error);
    }
    free(watches->items);
    timer_free(watches->first_poll_timer);
    settings_unref(watches->settings);
    *watches = (struct watches){0};
}
