#include "proxy/core/cache_write.h"

#include "proxy/core/core.h"
#include "proxy/core/lookup.h"
#include "proxy/core/read_more.h"

/* A failure never replaces an answer that can still be served, nor a late answer a newer one. */
static bool is_better(const struct found *old, const struct keeping *keeping,
                      const struct cached_response *response)
{
    bool is_usable = old->freshness.state != EXPIRED || old->freshness.if_error;
    if (response->answer.code != 0 && old->response.answer.code == 0)
        return is_usable;
    uint64_t asked_ms_ago = moment_age_ms(keeping->asked, moment_now());
    return is_usable && old->freshness.age_ms + old->response.execution_time_ms + 1 < asked_ms_ago;
}

bool keep_is_allowed(struct core *core, const struct policy *policy, const struct keeping *keeping,
                     const struct cached_response *response)
{
    if (response->no_cache || policy_lifetimes(policy, response->answer.code).ttl_ms == 0)
        return false;
    struct found old;
    store_read_begin(core->store);
    struct generations now = policy_stamps(policy, core->store), then = keeping->name.generations;
    bool is_allowed = now.writes == then.writes && now.watches == then.watches &&
                      !(lookup_key(&old, core, policy, &keeping->name.key, now) &&
                        is_better(&old, keeping, response));
    store_read_end(core->store);
    return is_allowed;
}

void keep_record(struct core *core, const struct policy *policy, const struct keeping *keeping,
                 const struct cached_response *response, void (*done)(void *context, bool stored),
                 void *context)
{
    struct lifetimes lives = {0};
    if (keeping->by_key)
        lives = policy_lifetimes(policy, response->answer.code);
    uint64_t stale_ms = lives.stale_while_revalidate_ms > lives.stale_if_error_ms
                            ? lives.stale_while_revalidate_ms
                            : lives.stale_if_error_ms;
    struct entry entry = {
        .id = response->id,
        .stored = keeping->answered,
        .generations = keeping->name.generations,
        .ttl_ms = lives.ttl_ms,
        .serve_ms = lives.ttl_ms + stale_ms,
        .keep_ms = lives.ttl_ms + stale_ms + CURSOR_GRACE_MS,
        .endpoint = span_of(policy->name),
    };
    memcpy(entry.parts, response->parts, sizeof entry.parts);
    store_put(core->store, keeping->by_key ? &keeping->name.key : NULL, &entry, done, context);
}

void keep_invalidate(struct core *core, const struct policy *policy)
{
    for (size_t i = 0; i < policy->rule.invalidates.count; i++) {
        const char *name = policy->rule.invalidates.items[i];
        bool is_glob = rule_name_is_glob(name);
        struct key mark = policy_write_mark(policy->settings->config, is_glob ? "" : name);
        store_invalidate(core->store, &mark, NULL, NULL);
        if (!is_glob)
            continue;
        const struct endpoint *endpoint;
        TAILQ_FOREACH (endpoint, &core->registry.endpoints, link)
            if (rule_name_matches(name, endpoint->name))
                store_invalidate(core->store, &endpoint->policy->write_mark, NULL, NULL);
    }
}
