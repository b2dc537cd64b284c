#include "proxy/core/invalidation.h"

#include "base/log.h"
#include "proxy/core/shared_tier.h"
#include "proxy/loop/timer.h"

enum { COMMIT_WAIT_MS = 10000 }; /* another process may hold the store's lock for any time */

/* It lives until the store and the fleet have called back. */
struct commit_wait {
    struct call *call; /* NULL once that waits no longer */
    struct timer *timer;
    unsigned awaited;
};

void invalidate_tag(struct cache *cache, const struct key *tag)
{
    store_invalidate(cache->store, tag, NULL, NULL);
    if (cache->shared != NULL)
        shared_tier_publish(cache->shared, &(struct fleet_event){EVENT_INVALIDATE, *tag});
}

static void invalidate_named(struct cache *cache, const struct registry *registry,
                             const struct config *config, const char *name)
{
    bool is_glob = rule_name_is_glob(name);
    struct key tag = policy_write_tag(config, is_glob ? "" : name);
    invalidate_tag(cache, &tag);
    if (!is_glob)
        return;
    const struct endpoint *endpoint;
    TAILQ_FOREACH (endpoint, &registry->endpoints, link)
        if (rule_name_matches(name, endpoint->name))
            invalidate_tag(cache, &endpoint->policy->write_tag);
}

void invalidate_for(struct cache *cache, const struct registry *registry,
                    const struct policy *policy)
{
    const struct strings *names = &policy->rule.invalidates;
    if (policy->rule.is_write && names->count == 0)
        invalidate_tag(cache, &policy->upstream_tag);
    for (size_t i = 0; i < names->count; i++)
        invalidate_named(cache, registry, policy->settings->config, names->items[i]);
}

void invalidate_methods(struct store *store, const struct registry *registry,
                        struct span notification)
{
    for (size_t i = 0; i < METHOD_COUNT; i++)
        if (methods[i].invalidated_by != NULL &&
            (notification.n == 0 || method_is_invalidated(&methods[i], notification)))
            store_invalidate(store, &registry->method_policies[i]->write_tag, NULL, NULL);
}

void invalidation_stop_awaiting(struct call *call)
{
    if (call->commit_wait == NULL)
        return;
    timer_free(call->commit_wait->timer);
    call->commit_wait->call = NULL;
    call->commit_wait = NULL;
}

static void release(struct call *call)
{
    invalidation_stop_awaiting(call);
    call_notify(call);
}

static void on_timeout(void *context)
{
    struct call *call = ((struct commit_wait *)context)->call;
    log_warning("the invalidation by %s is not committed after %d s; until it is, other proxies on "
                "this cache directory may serve older answers",
                call->policy->name, COMMIT_WAIT_MS / 1000);
    release(call);
}

static void on_committed(void *context, bool is_done)
{
    (void)is_done; /* the store and the fleet report a failure themselves */
    struct commit_wait *wait = context;
    if (--wait->awaited > 0)
        return;
    if (wait->call != NULL)
        release(wait->call);
    free(wait);
}

void invalidation_await(struct cache *cache, struct call *call)
{
    struct commit_wait *wait = xmalloc(sizeof *wait);
    *wait = (struct commit_wait){call, timer_new(on_timeout, wait), 1};
    timer_start(wait->timer, COMMIT_WAIT_MS);
    call->commit_wait = wait;
    store_invalidate(cache->store, NULL, on_committed, wait);
    if (cache->shared != NULL)
        wait->awaited += fleet_confirm(cache->shared->fleet, on_committed, wait);
}
