#include "proxy/core/lookup.h"

#include "base/memory.h"
#include "proxy/loop/work.h"

/* Checking and copying this much takes the loop about a tenth of a millisecond. */
enum { READ_ON_LOOP_MAX = 512 << 10 };

static bool read_head(struct found *found, struct store *store, bool is_tool)
{
    struct cached_response *head = &found->head;
    *head = (struct cached_response){.ttl_ms = found->entry.ttl_ms,
                                     .is_format_1 = found->entry.is_format_1};
    return !is_tool || (entry_part(store, &found->entry, PART_HEAD, &head->parts[PART_HEAD]) &&
                        cached_response_read(head));
}

bool lookup_key(struct found *found, struct store *store, const struct policy *policy,
                const struct key *key, struct generations generations)
{
    if (!store_find(store, key, &found->entry) || !read_head(found, store, policy->method == NULL))
        return false;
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

struct delivery lookup_delivery(struct cache *cache, const struct found *found,
                                const struct call *call)
{
    uint64_t ttl_ms = policy_lifetimes(call->policy, &found->head).ttl_ms;
    int64_t left_ms = (int64_t)ttl_ms - (int64_t)found->freshness.age_ms;
    bool is_fresh = found->freshness.state == FRESH;
    return (struct delivery){
        .outcome = is_fresh ? OUTCOME_HIT : OUTCOME_STALE,
        .view = deliver_view(call),
        .store = cache->store,
        .age_ms = found->freshness.age_ms,
        .ttl_ms = is_fresh || left_ms < 0 ? left_ms : -1, /* a watch can invalidate it early */
    };
}

static bool is_sent(enum response_part part, const struct cached_response *response,
                    const struct call *call)
{
    if (call_wants_envelope(call))
        return part == PART_ENVELOPE;
    return part == PART_CONTENT || (part == PART_ANSWER && response->has_blocks) ||
           (part == PART_ENVELOPE && response->is_packed) ||
           (part == PART_ENVELOPE && call->policy->rule.structured_content &&
            !response->untouched && response->view.format == VIEW_JSON);
}

/* What a shared copy has to hold. A small PART_ANSWER is always in it, so that hits and other views
 * can use the same copy. */
static struct entry_range range_of(const struct found *found, bool is_tool, bool renders,
                                   bool is_raw)
{
    const struct entry *entry = &found->entry;
    struct entry_range range = {entry->id, is_raw ? ENTRY_PARTS : PART_ORIGINAL, .is_tool = is_tool,
                                .is_packed = found->head.is_packed};
    if (!renders && !found->head.has_blocks && work_is_large(entry->parts[PART_ANSWER].n))
        range.part_count = PART_ANSWER;
    for (size_t i = 0; i < range.part_count; i++)
        range.size += entry->parts[i].n;
    return range;
}

/* Reads the first `all_parts` parts, and any others that are sent. */
static bool deliver_own_copy(struct store *store, const struct found *found, struct call *call,
                             const struct delivery *delivery, size_t all_parts)
{
    struct cached_response response = found->head;
    bool is_tool = call_is_tool(call);
    for (size_t i = is_tool ? PART_CONTENT : PART_HEAD; i < ENTRY_PARTS; i++)
        if ((i < all_parts || is_sent((enum response_part)i, &response, call)) &&
            !entry_part(store, &found->entry, i, &response.parts[i]))
            return false;
    cached_response_copy(&response, all_parts == ENTRY_PARTS || !call_wants_envelope(call));
    bool is_whole = store_read_is_intact(store) && (!is_tool || cached_response_read(&response));
    if (is_whole)
        deliver(call, &response, delivery);
    cached_response_free(&response);
    return is_whole;
}

bool lookup_deliver(struct cache *cache, const struct found *found, struct call *call,
                    const struct delivery *delivery)
{
    bool is_tool = call_is_tool(call), is_raw = delivery->view.raw && delivery->position.n == 0;
    if (is_raw && found->entry.parts[PART_ORIGINAL].n == 0)
        return false;
    bool renders = deliver_needs_render(call, &found->head, delivery);
    if (renders && deliver_shared_view(call, &found->head, delivery))
        return true;

    struct entry_range range = range_of(found, is_tool, renders, is_raw);
    if (work_is_large(range.size) ||
        (!renders && entry_copy_count_read(&cache->read_counts, range.id))) {
        const struct cached_response *copy = entry_copy_find(&cache->responses, &range);
        if (copy != NULL) {
            deliver(call, copy, delivery);
            return true;
        }
        if (range.size > READ_ON_LOOP_MAX) {
            deliver_stored(call, &found->head, &range, delivery);
            return true;
        }
        entry_copy_note_demand(&cache->responses, &range);
        if (!memory_has_room(range.size)) {
            deliver_failure(call, 503, SPAN(MEMORY_REFUSAL));
            return true;
        }
    }
    return deliver_own_copy(cache->store, found, call, delivery,
                            renders || !is_tool ? range.part_count : 0);
}

static bool find_stale(struct found *found, struct store *store, const struct call *call)
{
    const struct policy *policy = call->policy;
    struct generations generations = policy_generations(policy, store);
    if (call_is_tool(call))
        return call->outcome != OUTCOME_BYPASS &&
               lookup_key(found, store, policy, &call->key, generations) &&
               found->freshness.if_error;
    if (!policy->method->has_fallback || policy->rule.ttl_ms == 0 ||
        call->cache_use >= CACHE_BYPASS)
        return false;
    struct key key =
        method_key(policy->settings->config, &call->caller, call->method, call->params, true);
    return lookup_key(found, store, policy, &key, generations);
}

bool lookup_deliver_stale(struct cache *cache, struct call *call)
{
    struct found found;
    store_read_begin(cache->store);
    bool is_found = find_stale(&found, cache->store, call);
    if (is_found) {
        struct delivery delivery = lookup_delivery(cache, &found, call);
        delivery.outcome = call_is_tool(call) ? OUTCOME_STALE : OUTCOME_HIT;
        delivery.ttl_ms = call_is_tool(call) ? delivery.ttl_ms : -1;
        delivery.view.stale = true;
        is_found = lookup_deliver(cache, &found, call, &delivery);
    }
    store_read_end(cache->store);
    return is_found;
}

bool lookup_has_fallback(struct cache *cache, const struct call *call)
{
    struct found found;
    store_read_begin(cache->store);
    bool is_found = find_stale(&found, cache->store, call);
    store_read_end(cache->store);
    return is_found;
}
