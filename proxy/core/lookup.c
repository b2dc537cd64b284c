#include "proxy/core/lookup.h"

#include "proxy/core/core.h"
#include "proxy/loop/work.h"

/* A socket never takes this much at once, so the bytes would be copied anyway. */
enum { ALWAYS_HOT = 4 << 20 };

static bool read_head(struct found *found, struct store *store)
{
    struct cached_response *response = &found->response;
    response->owner = NULL;
    memset(response->parts, 0, sizeof response->parts);
    return entry_part(store, &found->entry, PART_HEAD, &response->parts[PART_HEAD]) &&
           cached_response_read(response);
}

bool lookup_key(struct found *found, struct core *core, const struct policy *policy,
                const struct key *key, struct generations generations)
{
    if (!store_find(core->store, key, &found->entry) || !read_head(found, core->store))
        return false;
    struct lifetimes lifetimes = policy_lifetimes(policy, found->response.answer.code);
    found->freshness = freshness_at(found->entry.stored, found->entry.generations, generations,
                                    &lifetimes, moment_now());
    return true;
}

bool lookup_id(struct found *found, struct core *core, uint64_t id)
{
    if (!store_find_id(core->store, id, &found->entry) || !read_head(found, core->store))
        return false;
    found->freshness = (struct freshness){
        .state = FRESH, .age_ms = moment_age_ms(found->entry.stored, moment_now())};
    return found->freshness.age_ms <= found->entry.keep_ms;
}

static bool is_sent(enum response_part part, const struct cached_response *response,
                    const struct call *call)
{
    if (call->wants_bare)
        return part == PART_ENVELOPE;
    return part == PART_CONTENT || (part == PART_ANSWER && response->has_blocks) ||
           (part == PART_ENVELOPE && call->policy->rule.structured_content && !response->untouched);
}

const struct cached_response *lookup_load(struct found *found, const struct call *call,
                                          const struct delivery *delivery)
{
    struct core *core = call->core;
    struct cached_response *response = &found->response;
    bool derives = deliver_derives(call, response, delivery), keeps = false;

    size_t size = 0;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        size += found->entry.parts[i].n;
    if (work_is_large(size)) {
        const struct cached_response *sendfile_cache =
            sendfile_cache_find(&core->sendfile_cache, response->id, &keeps);
        if (sendfile_cache != NULL)
            return sendfile_cache;
        /* Another view is made in the pool, which must not read the store's pages. */
        keeps |= derives || size >= ALWAYS_HOT;
    }

    for (size_t i = PART_HEAD + 1; i < ENTRY_PARTS; i++)
        if ((derives || keeps || is_sent((enum response_part)i, response, call)) &&
            !entry_part(core->store, &found->entry, i, &response->parts[i]))
            return NULL;
    if (!cached_response_read(response))
        return NULL;
    return keeps ? sendfile_cache_keep(&core->sendfile_cache, response) : response;
}

struct delivery lookup_delivery(const struct found *found, const struct call *call)
{
    uint64_t ttl_ms = policy_lifetimes(call->policy, found->response.answer.code).ttl_ms;
    int64_t left_ms = (int64_t)ttl_ms - (int64_t)found->freshness.age_ms;
    bool is_fresh = found->freshness.state == FRESH;
    return (struct delivery){
        .outcome = is_fresh ? OUTCOME_HIT : OUTCOME_STALE,
        .view = deliver_shape(call),
        .is_stored = true,
        .age_ms = found->freshness.age_ms,
        .ttl_ms = is_fresh || left_ms < 0 ? left_ms : -1, /* a watch can end it early */
    };
}

bool lookup_serve_stale(struct call *call)
{
    struct core *core = call->core;
    if (call->outcome == OUTCOME_BYPASS)
        return false;
    struct found found;
    const struct cached_response *response = NULL;
    store_read_begin(core->store);
    if (lookup_key(&found, core, call->policy, &call->key,
                   policy_stamps(call->policy, core->store)) &&
        found.freshness.if_error) {
        struct delivery delivery = lookup_delivery(&found, call);
        delivery.outcome = OUTCOME_STALE;
        delivery.view.stale = true;
        response = lookup_load(&found, call, &delivery);
        if (response != NULL)
            deliver(call, response, &delivery);
    }
    store_read_end(core->store);
    return response != NULL;
}
