#include "proxy/core/registry_loader.h"

#include <sodium.h>

#include "base/log.h"
#include "proxy/core/invalidation.h"
#include "proxy/loop/timer.h"

/* Calls to names that are in no list make us read it again at most this often. */
enum { RELOAD_INTERVAL_MS = 2000 };

static void report_tool(struct endpoint *e)
{
    const struct rule *rule = &e->policy->rule;
    if (e->reported_reason != rule->reason)
        log_info("tool %s %s, because %s; %s", e->name, rule->is_write ? "writes" : "reads",
                 rule->reason, rule->ttl_ms > 0 ? "cached" : "not cached");
    e->reported_reason = rule->reason;
}

/* Logs how many tools are cached, and what an operator should know about that. */
static void report(struct registry *registry)
{
    size_t listed = 0, cached = 0;
    struct buf doubtful = {0};
    struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        const struct rule *rule = &e->policy->rule;
        if (!e->listed || e->built_in || rule->hide)
            continue;
        report_tool(e);
        listed++;
        cached += rule->ttl_ms > 0;
        if (rule->ttl_ms > 0 && rule->ttl_from_star && e->hints != HINT_READ_ONLY &&
            rule->writes == WRITES_AUTO)
            buf_printf(&doubtful, "%s%s", doubtful.n > 0 ? ", " : "", e->name);
    }
    if (doubtful.n > 0)
        log_warning("[endpoint *] caches tools that have no annotations to say that they only "
                    "read; give writes = on to any that changes something: %s",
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

static uint64_t hash_of(const struct registry_loader *loader, struct span headers)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)headers.p, headers.n, loader->seed);
    return hash;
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
    if (listing->headers.n > 0) {
        uint64_t hash = hash_of(loader, buf_span(&listing->headers));
        loader->identities[hash % COUNT(loader->identities)] = hash;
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
    memset(loader->identities, 0, sizeof loader->identities);
    if (loader->is_loading)
        loader->loads_again = true;
    else
        load(loader, SPAN_NONE);
}

/* An identity's own list may have tools that ours lacks, or say that one of them writes. */
static bool find_tools(void *context, const struct caller *caller, bool is_listed)
{
    struct registry_loader *loader = context;
    uint64_t hash = caller->headers.n > 0 ? hash_of(loader, caller->headers) : 0;
    bool is_new = hash != 0 && loader->identities[hash % COUNT(loader->identities)] != hash;
    if (is_listed && !is_new)
        return false;
    if (!loader->is_loading &&
        (is_new || loop_now_ms() - loader->loaded_at_ms >= RELOAD_INTERVAL_MS))
        load(loader, caller->headers);
    return loader->is_loading;
}

static void reload_tools(void *context, const struct caller *caller)
{
    struct registry_loader *loader = context;
    invalidate_methods(loader->pipeline->flights.cache->store, loader->pipeline->registry,
                       SPAN("\"notifications/tools/list_changed\""));
    if (!loader->is_loading)
        load(loader, caller->headers);
}

void registry_loader_start(struct registry_loader *loader, struct pipeline *pipeline,
                           void (*on_loaded)(void *context), void *context)
{
    *loader = (struct registry_loader){pipeline, on_loaded, context, .owes_report = true,
                                       .listing = {ORIGIN_PROXY, on_listed}};
    randombytes_buf(loader->seed, sizeof loader->seed);
    pipeline->find_tools = find_tools;
    pipeline->reload_tools = reload_tools;
    pipeline->context = loader;
    load(loader, SPAN_NONE);
}

void registry_loader_stop(struct registry_loader *loader)
{
    if (loader->is_loading)
        listing_cancel(&loader->listing);
    loader->is_loading = false;
}
