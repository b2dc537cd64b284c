#include "proxy/core/core.h"

#include <unistd.h>

#include "config/environment.h"
#include "proxy/core/entry/invalidation.h"
#include "proxy/core/features/features.h"
#include "proxy/core/features/savings.h"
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
    store_poll(CONTAINER_OF(handle, struct core, store_wakeup)->cache.store);
}

static void report_status(struct pipeline *pipeline)
{
    struct core *core = CONTAINER_OF(pipeline, struct core, pipeline);
    if (core->on_status != NULL)
        core->on_status(core->context);
}

static void on_usable(void *context, bool usable)
{
    struct core *core = context;
    if (core->pipeline.is_stopping)
        return;
    if (usable) {
        /* It may have changed while it was away, and could not tell us. */
        if (core->has_been_usable)
            invalidate_methods(&core->pipeline, SPAN_NONE);
        if (core->is_usable) /* a new child has taken over, which is no news */
            tool_list_reload(core->features->tool_list, false);
        else
            tool_list_report_next(core->features->tool_list);
        core->has_been_usable = true;
    }
    core->is_usable = usable;
    report_status(&core->pipeline);
}

static void on_restarted(void *context)
{
    watches_on_restarted(((struct core *)context)->features->watches);
}

static void on_change(void *context, struct span method)
{
    struct core *core = context;
    invalidate_methods(&core->pipeline, method);
    if (js_is(method, "notifications/tools/list_changed") && !core->pipeline.is_stopping)
        tool_list_reload(core->features->tool_list, true);
}

/* Takes over the reference. The upstream that runs is still the one that was launched, whatever
 * the file says now, and its answers belong to whoever is signed in. */
static struct settings *with_identity(const struct core *core, struct settings *settings)
{
    struct settings *own = settings_for_account(settings, config_identity(core->launched->config),
                                                upstream_account(core->upstream));
    settings_unref(settings);
    return own;
}

static void on_account(void *context)
{
    struct core *core = context;
    if (core->pipeline.is_stopping)
        return;
    core_reconfigure(core, settings_ref(core->settings));
    registry_learn(&core->registry, SPAN("[]"), true); /* the tools were the former account's too */
    core->registry.known = false;
}

static void open_cache(struct core *core, const struct cache_config *config)
{
    uv_async_init(uv_default_loop(), &core->store_wakeup, on_store_wakeup);
    char *state_dir = environment_state_dir(environ);
    core->cache.store = store_open(&(struct store_options){.dir = config->dir,
                                                           .max_size = config->max_size,
                                                           .report = on_store_report,
                                                           .wake = on_store_wake,
                                                           .context = core,
                                                           .state_dir = state_dir});
    free(state_dir);
    uv_update_time(uv_default_loop());
    response_cache_init(&core->cache.responses, core->cache.store, config->dir);
    core->cache.responses.hooks = &core->pipeline.hooks;
}

struct core *core_new(struct settings *settings)
{
    const struct config *config = settings->config;
    struct core *core = xcalloc(1, sizeof *core);
    struct buf why = {0};
    core->upstream = upstream_new(
        &config->upstream,
        &(struct upstream_hooks){on_usable, on_change, core, on_account, on_restarted}, &why);
    if (core->upstream == NULL) {
        log_error("%s", buf_string(&why));
        buf_free(&why);
        settings_unref(settings);
        free(core);
        return NULL;
    }
    core->launched = settings_ref(settings);
    core->settings = settings = with_identity(core, settings);
    open_cache(core, &config->cache);
    core->started_ms = loop_now_ms();
    clients_init(&core->clients, settings);
    registry_init(&core->registry, settings);
    core->pipeline = (struct pipeline){core->cache.store, &core->cache, &core->registry,
                                       core->upstream, .on_status = report_status};
    pipeline_init(&core->pipeline);

    /* This child is a new one, so the lists that an earlier one gave no longer hold. */
    if (config->upstream.command.count > 0)
        invalidate_methods(&core->pipeline, SPAN_NONE);
    savings_add(&core->pipeline, config); /* not among the others, since it writes a file */
    core->features = xmalloc(sizeof *core->features);
    features_start(core->features, &core->pipeline, settings);
    return core;
}

void core_reconfigure(struct core *core, struct settings *settings)
{
    settings = with_identity(core, settings);
    const struct config *config = settings->config;

    settings_unref(core->settings);
    core->settings = settings;
    bool has_other_tools = registry_configure(&core->registry, settings);
    has_other_tools |= clients_configure(&core->clients, settings);
    upstream_configure(core->upstream, &config->upstream);
    store_set_max_size(core->cache.store, config->cache.max_size);
    pipeline_configure(&core->pipeline, settings);
    if (has_other_tools)
        upstream_announce_tools(core->upstream);
}

bool core_has_listed(const struct core *core)
{
    return tool_list_has_tried(core->features->tool_list);
}

bool core_is_ready(const struct core *core)
{
    const struct fleet *fleet = core_fleet(core);
    return !core->pipeline.is_stopping && (fleet == NULL || fleet->state != FLEET_STARTING) &&
           core_has_listed(core) && upstream_status(core->upstream).usable;
}

const struct watch_status *core_watch(const struct core *core, size_t index)
{
    return watches_status(core->features->watches, index);
}

struct fleet *core_fleet(const struct core *core)
{
    return core->features->shared != NULL ? shared_tier_fleet(core->features->shared) : NULL;
}

void core_publish(struct core *core, const struct fleet_event *event)
{
    if (core->features->shared != NULL)
        shared_tier_publish(core->features->shared, event);
}

static void on_upstream_stopped(void *context)
{
    struct core *core = context;
    if (core->on_stopped != NULL)
        core->on_stopped(core->context);
}

void core_stop(struct core *core)
{
    pipeline_stop(&core->pipeline);
    upstream_stop(core->upstream, on_upstream_stopped, core);
    pipeline_wake(&core->pipeline);
}

void core_free(struct core *core)
{
    work_finish();
    response_cache_free(&core->cache.responses);
    store_close(core->cache.store);
    work_finish();
    uv_close((uv_handle_t *)&core->store_wakeup, NULL);
    upstream_free(core->upstream);
    pipeline_free(&core->pipeline);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    free(core->features);
    clients_free(&core->clients);
    registry_free(&core->registry);
    settings_unref(core->settings);
    settings_unref(core->launched);
    free(core);
}
