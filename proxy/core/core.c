#include "proxy/core/core.h"

#include "base/log.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

static void on_store_report(void *context, const char *problem)
{
    (void)context;
    log_warning("%s", problem);
}

static void on_store_wake(void *context)
{
    uv_async_send(&((struct core *)context)->store_wakeup);
}

static void on_store_wakeup(uv_async_t *handle)
{
    store_poll(CONTAINER_OF(handle, struct core, store_wakeup)->store);
}

static void on_health(void *context, bool usable)
{
    struct core *core = context;
    if (core->stopping)
        return;
    if (usable) {
        /* It may have changed while it was away, and could not tell us. */
        if (core->has_been_usable)
            passthrough_note_change(core, SPAN_NONE);
        core->registry.owes_report = true;
        if (core->registry.settled)
            registry_load(&core->registry, false);
        core->has_been_usable = true;
    }
    if (core->on_status != NULL)
        core->on_status(core->context);
}

static void on_change(void *context, struct span method)
{
    struct core *core = context;
    passthrough_note_change(core, method);
    if (js_is(method, "notifications/tools/list_changed") && !core->stopping)
        registry_load(&core->registry, true);
}

struct core *core_new(struct settings *settings)
{
    const struct config *config = settings->config;
    struct core *core = xcalloc(1, sizeof *core);
    struct buf why = {0};
    core->upstream =
        upstream_new(&config->upstream, &(struct upstream_hooks){on_health, on_change, core}, &why);
    if (core->upstream == NULL) {
        log_error("%s", buf_string(&why));
        buf_free(&why);
        settings_unref(settings);
        free(core);
        return NULL;
    }
    core->settings = settings;
    core->launched = settings_ref(settings);
    uv_async_init(uv_default_loop(), &core->store_wakeup, on_store_wakeup);
    core->store = store_open(&(struct store_options){.dir = config->cache.dir,
                                                     .max_size = config->cache.max_size,
                                                     .report = on_store_report,
                                                     .wake = on_store_wake,
                                                     .context = core});
    uv_update_time(uv_default_loop());
    core->started_ms = loop_now_ms();
    registry_init(&core->registry, core);
    startup_queue_init(&core->startup_queue);
    sendfile_cache_init(&core->sendfile_cache, config->cache.dir);
    registry_load(&core->registry, false);
    watches_start(&core->watches, core);
    return core;
}

/* Sums up what the settings do to the tool list that clients see. */
static struct key presentation(const struct registry *registry)
{
    struct buf traits = {0};
    const struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        const struct rule *rule = &e->policy->rule;
        bool is_shown = e->listed && (e->built_in || !rule->hide);
        bool has_schema = rule->normalize == NORMALIZE_OFF &&
                          js_get(e->definition->bytes, "outputSchema").p != NULL;
        buf_printf(&traits, "%d", is_shown ? 1 + has_schema : 0);
    }
    struct key sum = KEY_OF(buf_span(&traits));
    buf_free(&traits);
    return sum;
}

void core_reconfigure(struct core *core, struct settings *settings)
{
    struct config *config = settings->config;
    /* The upstream that runs is still the one that was launched, whatever the file says now. */
    memcpy(config->cache.identity, core->launched->config->cache.identity,
           sizeof config->cache.identity);

    struct key before = presentation(&core->registry);
    watches_stop(&core->watches);
    settings_unref(core->settings);
    core->settings = settings;
    registry_reconfigure(&core->registry);
    upstream_configure(core->upstream, &config->upstream);
    store_set_max_size(core->store, config->cache.max_size);
    watches_start(&core->watches, core);

    struct key after = presentation(&core->registry);
    if (memcmp(&before, &after, sizeof before) != 0)
        upstream_announce_tools(core->upstream);
}

bool core_is_ready(const struct core *core)
{
    return !core->stopping && core->registry.settled && upstream_status(core->upstream).usable;
}

static void on_upstream_stopped(void *context)
{
    struct core *core = context;
    if (core->on_stopped != NULL)
        core->on_stopped(core->context);
}

void core_stop(struct core *core)
{
    core->stopping = true;
    watches_stop(&core->watches);
    if (core->registry.loading)
        listing_abandon(&core->registry.listing);
    upstream_stop(core->upstream, on_upstream_stopped, core);
    startup_queue_wake(&core->startup_queue);
}

void core_free(struct core *core)
{
    uv_loop_t *loop = uv_default_loop();
    while (!work_is_idle())
        uv_run(loop, UV_RUN_ONCE);
    store_close(core->store);
    uv_close((uv_handle_t *)&core->store_wakeup, NULL);
    upstream_free(core->upstream);
    sendfile_cache_free(&core->sendfile_cache);
    startup_queue_free(&core->startup_queue);
    uv_run(loop, UV_RUN_DEFAULT);

    table_free(&core->flights.joinable);
    registry_free(&core->registry);
    settings_unref(core->settings);
    settings_unref(core->launched);
    free(core);
}

struct key core_signing_key(const struct core *core, const char *purpose, struct span identity)
{
    return KEY_OF((struct span){(const char *)store_secret(core->store), sizeof(struct key)},
                  config_identity(core->settings->config), span_of(purpose), identity);
}
