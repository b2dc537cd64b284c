#include "proxy/core/invalidation.h"

#include "base/log.h"
#include "proxy/loop/timer.h"

enum { COMMIT_WAIT_MS = 10000 }; /* another process may hold the store's lock for any time */

/* It lives until the store has called back. */
struct commit_wait {
    struct call *call; /* NULL once that waits no longer */
    struct timer *timer;
};

static void invalidate_named(struct store *store, const struct registry *registry,
                             const struct config *config, const char *name)
{
    bool is_glob = rule_name_is_glob(name);
    struct key tag = policy_write_tag(config, is_glob ? "" : name);
    store_invalidate(store, &tag, NULL, NULL);
    if (!is_glob)
        return;
    const struct endpoint *endpoint;
    TAILQ_FOREACH (endpoint, &registry->endpoints, link)
        if (rule_name_matches(name, endpoint->name))
            store_invalidate(store, &endpoint->policy->write_tag, NULL, NULL);
}

void invalidate_for(struct store *store, const struct registry *registry,
                    const struct policy *policy)
{
    const struct strings *names = &policy->rule.invalidates;
    if (policy->rule.is_write && names->count == 0)
        store_invalidate(store, &policy->upstream_tag, NULL, NULL);
    for (size_t i = 0; i < names->count; i++)
        invalidate_named(store, registry, policy->settings->config, names->items[i]);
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

static void on_committed(void *context, bool is_stored)
{
    (void)is_stored; /* the store reports a failure itself */
    struct commit_wait *wait = context;
    if (wait->call != NULL)
        release(wait->call);
    free(wait);
}

void invalidation_await(struct store *store, struct call *call)
{
    struct commit_wait *wait = xmalloc(sizeof *wait);
    *wait = (struct commit_wait){call, timer_new(on_timeout, wait)};
    timer_start(wait->timer, COMMIT_WAIT_MS);
    call->commit_wait = wait;
    store_invalidate(store, NULL, on_committed, wait);
}
