#include "proxy/core/watch.h"

#include "base/log.h"
#include "proxy/core/core.h"
#include "proxy/loop/timer.h"

enum { PATIENCE_MS = 5000 };

struct watch {
    struct core *core;
    const struct watch_config *config;
    struct key mark;
    struct timer *timer;
    struct call call;
    uint64_t polled_at_ms;
    bool is_polling, has_polled, is_failing;
};

static void settle(void *context)
{
    struct core *core = context;
    if (!core->watches.settled) {
        core->watches.settled = true;
        startup_queue_wake(&core->startup_queue);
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
        if (store_observe(watch->core->store, &watch->mark, &seen))
            log_debug("watch %s saw a change", name);
    }
    watch->is_failing = has_failed;
}

static void on_polled(struct call *call, const struct served *served)
{
    struct watch *watch = CONTAINER_OF(call, struct watch, call);
    const struct watches *all = &watch->core->watches;
    watch->is_polling = false;
    watch->has_polled = true;
    observe(watch, served->response);

    uint64_t took_ms = loop_now_ms() - watch->polled_at_ms, every_ms = watch->config->every_ms;
    timer_start(watch->timer, took_ms < every_ms ? every_ms - took_ms : 1);
    for (size_t i = 0; i < all->count; i++)
        if (!all->items[i].has_polled)
            return;
    settle(watch->core);
}

static void poll_now(void *context)
{
    struct watch *watch = context;
    watch->is_polling = true;
    watch->polled_at_ms = loop_now_ms();
    watch->call = (struct call){
        .name = span_of(watch->config->endpoint),
        .arguments = span_trim(span_of(watch->config->arguments)),
        .wants_bare = true,
        .is_ours = true,
        .done = on_polled,
    };
    call_start(watch->core, &watch->call);
}

void watches_start(struct watches *watches, struct core *core)
{
    const struct config *config = core->settings->config;
    watches->settings = settings_ref(core->settings);
    watches->count = config->cache.off ? 0 : config->watch_count;
    watches->items = xcalloc(watches->count + 1, sizeof *watches->items);
    watches->patience = timer_new(settle, core);
    timer_start(watches->patience, watches->count > 0 ? PATIENCE_MS : 0);
    for (size_t i = 0; i < watches->count; i++) {
        struct watch *watch = &watches->items[i];
        watch->core = core;
        watch->config = &config->watches[i];
        watch->mark = policy_watch_mark(config, watch->config);
        watch->timer = timer_new(poll_now, watch);
        timer_start(watch->timer, 0);
    }
}

void watches_stop(struct watches *watches)
{
    for (size_t i = 0; i < watches->count; i++) {
        if (watches->items[i].is_polling)
            call_abandon(&watches->items[i].call);
        timer_free(watches->items[i].timer);
    }
    free(watches->items);
    timer_free(watches->patience);
    settings_unref(watches->settings);
    *watches = (struct watches){.settled = watches->settled};
}
