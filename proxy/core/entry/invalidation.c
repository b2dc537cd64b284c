#include "proxy/core/entry/invalidation.h"

void invalidate_tag(struct pipeline *pipeline, const struct key *tag)
{
    store_invalidate(pipeline->store, tag, NULL, NULL);
    for (EACH_FEATURE(feature, &pipeline->hooks, invalidated))
        feature->invalidated(feature, tag);
}

static void invalidate_named(struct pipeline *pipeline, const struct config *config,
                             const char *name)
{
    bool is_glob = rule_name_is_glob(name);
    struct key tag = policy_write_tag(config, is_glob ? "" : name);
    invalidate_tag(pipeline, &tag);
    if (!is_glob)
        return;
    const struct endpoint *endpoint;
    TAILQ_FOREACH (endpoint, &pipeline->registry->endpoints, link)
        if (rule_name_matches(name, endpoint->name))
            invalidate_tag(pipeline, &endpoint->policy->write_tag);
}

void invalidate_for(struct pipeline *pipeline, const struct policy *policy)
{
    const struct strings *names = &policy->rule.invalidates;
    if (policy->rule.is_write && names->count == 0)
        invalidate_tag(pipeline, &policy->upstream_tag);
    for (size_t i = 0; i < names->count; i++)
        invalidate_named(pipeline, policy->settings->config, names->items[i]);
}

void invalidate_methods(struct pipeline *pipeline, struct span notification)
{
    struct policy *const *policies = pipeline->registry->method_policies;
    for (size_t i = 0; i < METHOD_COUNT; i++)
        if (methods[i].invalidated_by != NULL &&
            (notification.n == 0 || method_is_invalidated(&methods[i], notification)))
            store_invalidate(pipeline->store, &policies[i]->write_tag, NULL, NULL);
}

void invalidation_await(struct pipeline *pipeline, struct wait *wait)
{
    struct barrier *barrier = barrier_new(wait, COMMIT_WAIT_MS, NULL, NULL);
    store_invalidate(pipeline->store, NULL, barrier_on_stored, barrier);
    for (EACH_FEATURE(feature, &pipeline->hooks, commit))
        feature->commit(feature, barrier);
}
