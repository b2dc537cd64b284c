#include "proxy/core/registry_loader.h"

#include "base/log.h"
#include "proxy/loop/timer.h"

/* Calls to names that are in no list make us read it again at most this often. */
enum { RELOAD_INTERVAL_MS = 2000 };

/* Logs how many tools are cached, and what an operator should know about that. */
static void report(const struct registry *registry)
{
    size_t listed = 0, cached = 0;
    struct buf doubtful = {0};
    const struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        const struct rule *rule = &e->policy->rule;
        if (!e->listed || e->built_in || rule->hide)
            continue;
        listed++;
        cached += rule->ttl_ms > 0;
        if (rule->ttl_ms > 0 && rule->ttl_from_star && !e->annotated)
            buf_printf(&doubtful, "%s%s", doubtful.n > 0 ? ", " : "", e->name);
    }
    if (doubtful.n > 0)
        log_warning("[endpoint *] caches tools that have no annotations to say that they only "
                    "read; give ttl = 0 to any that changes something: %s",
                    buf_string(&doubtful));
    bool needs_hint = cached == 0 && !registry->settings->config->cache.off;
    log_info("upstream ready: %zu tools, %zu cached%s", listed, cached,
             needs_hint ? "; to cache them, pass --ttl 1m or set ttl in an [endpoint] section"
                        : "");
    buf_free(&doubtful);
}

static void announce_if_changed(struct registry_loader *loader, struct span tools)
{
    struct key digest = KEY_OF(tools);
    bool has_changed = loader->has_tried && memcmp(&digest, &loader->digest, sizeof digest) != 0;
    loader->digest = digest;
    if (has_changed && !loader->clients_know)
        upstream_announce_tools(loader->pipeline->flights.upstream);
}

static void load(struct registry_loader *loader, struct span headers)
{
    loader->is_loading = true;
    listing_start(loader->pipeline, &loader->listing, headers);
}

static void on_listed(struct listing *listing, struct span tools,
                      const struct upstream_reply *failure)
{
    struct registry_loader *loader = CONTAINER_OF(listing, struct registry_loader, listing);
    struct registry *registry = loader->pipeline->registry;
    bool is_usable = upstream_status(loader->pipeline->flights.upstream).usable;
    if (failure != NULL) {
        log_at(is_usable && loader->owes_report ? LEVEL_WARNING : LEVEL_DEBUG,
               "cannot read the upstream's tool list: %.*s", SPAN_ARG(failure->text));
    } else {
        registry->known = true;
        registry_learn(registry, tools, listing->headers.n == 0);
        if (listing->headers.n == 0)
            announce_if_changed(loader, tools);
    }
    loader->has_tried = true;
    loader->is_loading = false;
    loader->loaded_at_ms = loop_now_ms();
    if (loader->owes_report && is_usable && !listing->is_fallback) {
        loader->owes_report = false;
        report(registry);
    }
    if (loader->loads_again) {
        loader->loads_again = false;
        load(loader, SPAN_NONE);
        return;
    }
    loader->clients_know = false;
    pipeline_wake(loader->pipeline);
    loader->on_loaded(loader->context);
}

void registry_loader_reload(struct registry_loader *loader, bool clients_know)
{
    loader->clients_know = clients_know;
    if (loader->is_loading)
        loader->loads_again = true;
    else
        load(loader, SPAN_NONE);
}

static bool find_tools(void *context, const struct caller *caller)
{
    /* A caller with an identity may be able to read a list that we or others were refused. */
    struct registry_loader *loader = context;
    struct key identity = KEY_OF(caller->headers);
    bool may_succeed = !loader->pipeline->registry->known && caller->headers.n > 0 &&
                       memcmp(&identity, &loader->last_identity, sizeof identity) != 0;
    if (!loader->is_loading &&
        (may_succeed || loop_now_ms() - loader->loaded_at_ms >= RELOAD_INTERVAL_MS)) {
        loader->last_identity = identity;
        load(loader, caller->headers);
    }
    return loader->is_loading;
}

void registry_loader_start(struct registry_loader *loader, struct pipeline *pipeline,
                           void (*on_loaded)(void *context), void *context)
{
    *loader = (struct registry_loader){pipeline, on_loaded, context, .owes_report = true,
                                       .listing = {ORIGIN_PROXY, on_listed}};
    pipeline->find_tools = find_tools;
    pipeline->context = loader;
    load(loader, SPAN_NONE);
}

void registry_loader_stop(struct registry_loader *loader)
{
    if (loader->is_loading)
        listing_cancel(&loader->listing);
    loader->is_loading = false;
}
