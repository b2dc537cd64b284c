#include "proxy/core/entry/invalidation.h"

void invalidate_tag(struct pipeline *pipeline, const struct key *tag)
{
    store_invalidate(pipeline->store, tag, NULL, NULL);
    for (EACH_FEATURE(feature, &pipeline->hooks, invalidated))
        feature->invalidated(feature, tag);
}

static void list_named(const struct registry *registry, const struct config *config,
                       const char *name, struct buf *tags)
{
    bool is_glob = rule_name_is_glob(name);
    struct key tag = policy_write_tag(config, is_glob ? "" : name);
    buf_add(tags, key_span(&tag));
    if (!is_glob)
        return;
    const struct endpoint *endpoint;
    TAILQ_FOREACH (endpoint, &registry->endpoints, link)
        if (rule_name_matches(name, endpoint->name))
            buf_add(tags, key_span(&endpoint->policy->write_tag));
}

void invalidation_list_tags(const struct pipeline *pipeline, const struct policy *policy,
                            struct buf *tags)
{
    const struct strings *names = &policy->rule.invalidates;
    if (policy->rule.is_write && names->count == 0)
        buf_add(tags, key_span(&policy->upstream_tag));
    for (size_t i = 0; i < names->count; i++)
        list_named(pipeline->registry, policy->settings->config, names->items[i], tags);
}

void invalidate_for(struct pipeline *pipeline, const struct policy *policy)
{
    struct buf tags = {0};
    invalidation_list_tags(pipeline, policy, &tags);
    for (size_t at = 0; at < tags.n; at += sizeof(struct key))
        invalidate_tag(pipeline, (const struct key *)(tags.p + at));
    buf_free(&tags);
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
