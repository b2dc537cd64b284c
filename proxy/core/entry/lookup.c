#include "proxy/core/entry/lookup.h"

static bool read_head(struct found *found, struct store *store, bool is_tool)
{
    if (is_tool)
        return entry_part(store, &found->entry, PART_HEAD, &(struct span){0}) &&
               cached_response_read_head(&found->head, &found->entry);
    found->head = (struct cached_response){.ttl_ms = found->entry.ttl_ms};
    return true;
}

bool lookup_key(struct found *found, struct store *store, const struct policy *policy,
                const struct key *key, struct generations generations)
{
    if (!store_find(store, key, &found->entry) || !read_head(found, store, policy->method == NULL))
        return false;
    if (policy->final_generation != 0 &&
        found->entry.generations.watches == policy->final_generation)
        found->entry.generations.watches = generations.watches;
    struct lifetimes lifetimes = policy_lifetimes(policy, &found->head);
    found->freshness = freshness_at(found->entry.stored, found->entry.generations, generations,
                                    &lifetimes, moment_now());
    return true;
}

bool lookup_id(struct found *found, struct store *store, uint64_t id)
{
    if (!store_find_id(store, id, &found->entry) || !read_head(found, store, true))
        return false;
    found->freshness = (struct freshness){
        .state = FRESH, .age_ms = moment_age_ms(found->entry.stored, moment_now())};
    return found->freshness.age_ms <= found->entry.keep_ms;
}

bool lookup_stale(struct found *found, struct store *store, const struct request *request)
{
    const struct policy *policy = request->policy;
    if (policy->rule.ttl_ms == 0 || request->cache_use >= CACHE_BYPASS)
        return false;
    struct generations generations = policy_generations(policy, store);
    if (request_is_tool(request))
        return lookup_key(found, store, policy, &request->key, generations) &&
               found->freshness.if_error;
    if (!policy->method->has_fallback)
        return false;
    struct key key = method_key(policy->settings->config, &request->caller, request->method,
                                request->params, true);
    return lookup_key(found, store, policy, &key, generations);
}
