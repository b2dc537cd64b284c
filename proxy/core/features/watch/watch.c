#include "proxy/core/features/watch/watch.h"

#include <sys/param.h>

#include "proxy/core/call.h"
#include "proxy/core/entry/invalidation.h"
#include "proxy/core/features/watch/final_if.h"
#include "proxy/core/features/watch/health_check.h"
#include "proxy/core/features/watch/restart_on.h"
#include "proxy/loop/timer.h"

enum {
    FIRST_POLL_WAIT_MS = 5000,
    LATE_POLL_MS = 5000, /* a watch whose poll takes longer may have missed a change */
};

struct watch {
    struct watch_status status;
    struct watches *watches;
    struct key tag;
    struct timer *timer;
    struct call call;
    struct buf value;           /* the JSON that its last good poll saw */
    uint64_t covers, confirmed; /* the newest health wait before this poll, and before a good one */
};

struct watches {
    struct feature feature;
    struct health_check *health;
    struct restart_on *restart;
    struct settings *settings; /* a reference, for the watches' strings */
    struct watch *items;
    size_t count;

    /* Entries may predate a change that came while we were stopped, so calls are held until each
     * watch has been polled once, or this timer expires. */
    struct timer *first_poll_timer;
};

#define EACH_WATCH(w, all)                                                                         \
    struct watch *w = (all)->items;                                                                \
    (w) < (all)->items + (all)->count;                                                             \
    (w)++

static struct watches *watches_of(struct feature *feature)
{
    return CONTAINER_OF(feature, struct watches, feature);
}

const struct watch_status *watches_status(const struct watches *watches, size_t index)
{
    return index < watches->count ? &watches->items[index].status : NULL;
}

void watches_on_restarted(struct watches *watches)
{
    restart_on_restarted(watches->restart);
}

static void poll_soon(struct watch *watch)
{
    if (!watch->status.is_polling)
        timer_start(watch->timer, 0);
}

/* The health check */

/* A watch that has never worked is more likely misconfigured than a sign of an outage. */
static bool checks_health(const struct watch *watch)
{
    const struct watch_status *status = &watch->status;
    return status->config->health && (status->has_worked || !status->has_polled);
}

static void poll_for_health(void *context)
{
    for (EACH_WATCH(watch, (struct watches *)context))
        if (checks_health(watch))
            poll_soon(watch);
}

/* Sums up the watches, and ends the waits that every one of them has confirmed. */
static void update_health(struct watches *watches)
{
    struct pipeline *pipeline = watches->feature.pipeline;
    uint64_t confirmed = UINT64_MAX;
    watches->health->is_active = pipeline->is_unhealthy = false;
    for (EACH_WATCH(watch, watches)) {
        if (checks_health(watch)) {
            watches->health->is_active = true;
            pipeline->is_unhealthy |= watch->status.is_failing;
            confirmed = MIN(confirmed, watch->confirmed);
        }
    }
    health_check_report(watches->health, confirmed, true);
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
    struct watch_status *status = &watch->status;
    const struct watch_config *config = status->config;
    struct buf scratch = {0};
    status->error = span_dup(response->answer.code != 0
                                 ? js_text(js_get(response->answer.payload, "message"), &scratch)
                                 : SPAN("its answer matches no_cache_match"));
    buf_free(&scratch);
    log_at(status->is_failing ? LEVEL_DEBUG : LEVEL_WARNING, "watch %s failed: %s", config->name,
           status->error);
    status->is_failing = true;
    if (status->has_worked || status->has_polled)
        return;
    log_error("watch %s has never succeeded, so it invalidates nothing%s until it does; see that "
              "%s works",
              config->name, config->health ? " and checks no answer" : "", config->endpoint);
    struct key unchecked = unchecked_tag(watch);
    if (config->health)
        store_invalidate(watch->call.pipeline->store, &unchecked, NULL, NULL);
}

static void note_success(struct watch *watch, const struct cached_response *response)
{
    struct watch_status *status = &watch->status;
    struct pipeline *pipeline = watch->call.pipeline;
    struct key seen = KEY_OF(response->answer.payload), unchecked = unchecked_tag(watch);
    if (status->is_failing)
        log_info("watch %s works again", status->config->name);
    /* So the failures were an outage after all, and answers from that time went unchecked. */
    if (!status->has_worked && store_generation_gain(pipeline->store, &unchecked) != 0)
        invalidate_tag(pipeline, &watch->call.request.policy->upstream_tag);
    bool is_change = store_observe(pipeline->store, &watch->tag, &seen);
    /* Another proxy on this store may have seen the change first, and our old child may have
     * answered since. At the start, the child is new. */
    bool is_news = watch->value.n > 0
                       ? !span_equal(buf_span(&watch->value), response->answer.payload)
                       : is_change && watch->watches->feature.admit == NULL;
    if (is_news && restart_on_change(watch->watches->restart, status->config) && !is_change)
        store_invalidate(pipeline->store, &watch->tag, NULL, NULL);
    for (EACH_FEATURE(feature, &pipeline->hooks, observed))
        feature->observed(feature, &watch->tag, &seen, is_change);
    if (is_change) {
        log_debug("watch %s saw a change", status->config->name);
        status->changed_at_ms = status->polled_at_ms;
    }
    watch->value.n = 0;
    buf_add(&watch->value, response->answer.payload);
    status->is_failing = false;
    status->has_worked = true;
    watch->confirmed = watch->covers;
}

static void release_calls(void *context)
{
    struct watches *watches = context;
    update_health(watches);
    watches->feature.admit = NULL;
    pipeline_update_hooks(watches->feature.pipeline);
    pipeline_wake(watches->feature.pipeline);
}

static bool have_all_polled(const struct watches *watches)
{
    for (EACH_WATCH(watch, watches))
        if (!watch->status.has_polled)
            return false;
    return true;
}

static void on_polled(struct call *call)
{
    struct watch *watch = CONTAINER_OF(call, struct watch, call);
    struct watch_status *status = &watch->status;
    struct watches *all = watch->watches;
    struct health_check *check = all->health;
    const struct cached_response *response = call->served.response;
    bool is_first = !status->has_polled;
    free(status->error);
    status->error = NULL;
    status->polled_at_ms = moment_now().wall_ms;
    if (response->answer.code != 0 || response->no_cache)
        note_failure(watch, response);
    else
        note_success(watch, response);
    call_end(call);
    status->is_polling = false;
    status->has_polled = true;

    if (checks_health(watch) && status->is_failing) {
        check->failures++;
        all->feature.pipeline->is_unhealthy = true;
        health_check_report(check, check->last_number, false);
    }
    update_health(all);
    /* An answer that came during this poll needs another. */
    bool is_awaited =
        checks_health(watch) && !status->is_failing && watch->covers < check->last_number;
    uint64_t took_ms = loop_now_ms() - status->started_ms, every_ms = status->config->every_ms;
    timer_start(watch->timer, is_awaited || took_ms >= every_ms ? 1 : every_ms - took_ms);
    if (is_first && have_all_polled(all))
        release_calls(all);
}

static void poll_now(void *context)
{
    struct watch *watch = context;
    const struct watch_config *config = watch->status.config;
    watch->status.is_polling = true;
    watch->status.started_ms = loop_now_ms();
    watch->covers = watch->watches->health->last_number;
    watch->call = (struct call){
        .request = {.options.query = span_of(config->query),
                    .origin = ORIGIN_PROXY,
                    .cache_use = CACHE_BYPASS,
                    .name = span_of(config->endpoint),
                    .arguments = span_trim(span_of(config->arguments))},
        .done = on_polled,
    };
    if (call_start(watch->watches->feature.pipeline, &watch->call))
        on_polled(&watch->call);
}

/* Hooks */

static enum hook_result await_first_poll(struct feature *feature, struct call *call)
{
    (void)feature;
    const struct request *request = &call->request;
    return request->origin != ORIGIN_PROXY && request->policy->rule.invalidate_on.count > 0
               ? HOOK_WAIT
               : HOOK_GO_ON;
}

static bool is_working(const struct watch *watch)
{
    const struct watch_status *status = &watch->status;
    return status->has_polled && !status->is_failing &&
           (!status->is_polling || loop_now_ms() - status->started_ms < LATE_POLL_MS);
}

/* A fresh entry is vouched for if it has watches, and they all work. */
static enum hook_result vouch(struct feature *feature, struct call *call,
                              const struct freshness *freshness)
{
    const struct policy *policy = call->request.policy;
    size_t count = policy->rule.invalidate_on.count, working = 0;
    for (size_t i = 0; i < count; i++) {
        for (EACH_WATCH(watch, watches_of(feature))) {
            if (memcmp(&watch->tag, &policy->watch_tags[i], sizeof watch->tag) == 0) {
                working += is_working(watch);
                break;
            }
        }
    }
    call->served.is_vouched = count > 0 && working == count && freshness->state == FRESH;
    return HOOK_GO_ON;
}

/* Of a watch that does not work, nothing is known. */
static void write_values(void *context, struct buf *out)
{
    buf_add_char(out, '{');
    for (EACH_WATCH(watch, (struct watches *)context)) {
        js_comma(out);
        js_quote(out, span_of(watch->status.config->name));
        buf_add_char(out, ':');
        buf_add(out,
                is_working(watch) && watch->value.n > 0 ? buf_span(&watch->value) : SPAN("null"));
    }
    buf_add_char(out, '}');
}

/* When another proxy's watch sees a change, ours need not wait for its next poll. */
static void on_observed(struct feature *feature, const struct key *tag, const struct key *seen,
                        bool is_change)
{
    (void)is_change;
    for (EACH_WATCH(watch, watches_of(feature)))
        if (seen == NULL && memcmp(&watch->tag, tag, sizeof *tag) == 0)
            poll_soon(watch);
}

static void stop(struct feature *feature)
{
    struct watches *watches = watches_of(feature);
    for (EACH_WATCH(watch, watches)) {
        if (watch->status.is_polling)
            call_end(&watch->call);
        timer_free(watch->timer);
        free(watch->status.error);
        buf_free(&watch->value);
    }
    free(watches->items);
    timer_stop(watches->first_poll_timer);
    settings_unref(watches->settings);
    watches->items = NULL;
    watches->count = 0;
}

static void configure(struct feature *feature, struct settings *settings)
{
    struct watches *watches = watches_of(feature);
    const struct config *config = settings->config;
    stop(feature);
    watches->settings = settings_ref(settings);
    watches->count = config->cache.off ? 0 : config->watch_count;
    watches->items = xcalloc(watches->count + 1, sizeof *watches->items);
    feature->found = watches->count > 0 ? vouch : NULL;
    timer_start(watches->first_poll_timer, watches->count > 0 ? FIRST_POLL_WAIT_MS : 0);
    for (EACH_WATCH(watch, watches)) {
        watch->watches = watches;
        watch->status.config = &config->watches[watch - watches->items];
        watch->tag = policy_watch_tag(config, watch->status.config);
        watch->status.has_worked =
            store_generation_gain(feature->pipeline->store, &watch->tag) != 0;
        watch->timer = timer_new(poll_now, watch);
        poll_soon(watch);
        watches->health->is_active |= watch->status.config->health;
    }
}

static void free_feature(struct feature *feature)
{
    timer_free(watches_of(feature)->first_poll_timer);
}

struct watches *watches_add(struct pipeline *pipeline)
{
    struct watches *watches = xmalloc(sizeof *watches);
    *watches = (struct watches){{.admit = await_first_poll,
                                 .observed = on_observed,
                                 .configure = configure,
                                 .stop = stop,
                                 .free = free_feature},
                                .first_poll_timer = timer_new(release_calls, watches)};
    pipeline_add(pipeline, &watches->feature);
    watches->restart = restart_on_add(pipeline);
    watches->health = health_check_add(pipeline, poll_for_health, watches);
    final_if_add(pipeline, write_values, watches);
    return watches;
}
