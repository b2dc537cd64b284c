#include "proxy/core/watch.h"

#include "base/log.h"
#include "proxy/loop/timer.h"

enum { FIRST_POLL_WAIT_MS = 5000 };

struct watch {
    struct watches *watches;
    const struct watch_config *config;
    struct key tag;
    struct timer *timer;
    struct call call;
    uint64_t polled_at_ms;
    bool is_polling, has_polled, is_failing;
};

static void release_calls(void *context)
{
    struct pipeline *pipeline = ((struct watches *)context)->pipeline;
    if (pipeline->awaits_watches) {
        pipeline->awaits_watches = false;
        pipeline_wake(pipeline);
    }
}

static void observe(struct watch *watch, const struct cached_response *response)
{
    const char *name = watch->config->name;
    bool has_failed = response->answer.code != 0 || response->no_cache;
    if (has_failed) {
        struct span why = response->answer.code != 0 ? js_get(response->answer.payload, "message")
                                                     : SPAN("its answer matches no_cache_match");
        log_at(watch->is_failing ? LEVEL_DEBUG : LEVEL_WARNING, "watch %s failed: %.*s", name,
               SPAN_ARG(why));
    } else {
        struct key seen = KEY_OF(response->answer.payload);
        if (watch->is_failing)
            log_info("watch %s works again", name);
        if (store_observe(watch->watches->pipeline->flights.cache->store, &watch->tag, &seen))
            log_debug("watch %s saw a change", name);
    }
    watch->is_failing = has_failed;
}

static void on_polled(struct call *call)
{
    struct watch *watch = CONTAINER_OF(call, struct watch, call);
    struct watches *all = watch->watches;
    watch->is_polling = false;
    watch->has_polled = true;
    observe(watch, call->served.response);
    call_end(call);

    uint64_t took_ms = loop_now_ms() - watch->polled_at_ms, every_ms = watch->config->every_ms;
    timer_start(watch->timer, took_ms < every_ms ? every_ms - took_ms : 1);
    for (size_t i = 0; i < all->count; i++)
        if (!all->items[i].has_polled)
            return;
    release_calls(all);
}

static void poll_now(void *context)
{
    struct watch *watch = context;
    watch->is_polling = true;
    watch->polled_at_ms = loop_now_ms();
    watch->call = (struct call){
        .name = span_of(watch->config->endpoint),
        .arguments = span_trim(span_of(watch->config->arguments)),
        .origin = ORIGIN_PROXY,
        .cache_use = CACHE_BYPASS,
        .done = on_polled,
    };
    if (call_start(watch->watches->pipeline, &watch->call))
        on_polled(&watch->call);
}

void watches_start(struct watches *watches, struct pipeline *pipeline, struct settings *settings)
{
    const struct config *config = settings->config;
    watches->pipeline = pipeline;
    watches->settings = settings_ref(settings);
    watches->count = config->cache.off ? 0 : config->watch_count;
    watches->items = xcalloc(watches->count + 1, sizeof *watches->items);
    watches->first_poll_timer = timer_new(release_calls, watches);
    timer_start(watches->first_poll_timer, watches->count > 0 ? FIRST_POLL_WAIT_MS : 0);
    for (size_t i = 0; i < watches->count; i++) {
        struct watch *watch = &watches->items[i];
        watch->watches = watches;
        watch->config = &config->watches[i];
        watch->tag = policy_watch_tag(config, watch->config);
        watch->timer = timer_new(poll_now, watch);
        timer_start(watch->timer, 0);
    }
}

void watches_stop(struct watches *watches)
{
    for (size_t i = 0; i < watches->count; i++) {
        if (watches->items[i].is_polling)
            call_end(&watches->items[i].call);
        timer_free(watches->items[i].timer);
    }
    free(watches->items);
    timer_free(watches->first_poll_timer);
    settings_unref(watches->settings);
    *watches = (struct watches){0};
}
