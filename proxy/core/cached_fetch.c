#include "proxy/core/cached_fetch.h"

#include "base/hex.h"
#include "proxy/core/rate_limit.h"
#include "proxy/loop/timer.h"

enum { FALLBACK_AFTER_MS = 5000 };

/* A client that is connecting does not wait long for what the last stored result can answer. A
 * list that is merely slow is awaited, or its fallback would never be renewed. */
static void shorten_deadline(struct flights *flights, struct call *call)
{
    if (call->deadline_ms > loop_now_ms() + FALLBACK_AFTER_MS &&
        (span_is(call->method, "server/discover") || !upstream_status(flights->upstream).usable) &&
        lookup_has_fallback(flights->cache, call))
        call->deadline_ms = loop_now_ms() + FALLBACK_AFTER_MS;
}

/* Why a call is never cached, or NULL if it may be. Its owner may have given a reason already. */
static const char *bypass_reason(const struct call *call)
{
    const struct policy *policy = call->policy;
    if (policy->settings->config->cache.off)
        return "cache-off";
    if (policy->rule.ttl_ms == 0)
        return policy->rule.is_write ? "writes" : "no-ttl";
    if (call->cache_use == CACHE_NO_STORE)
        return "no-store";
    if (call->cache_use == CACHE_BYPASS)
        return call->served.detail != NULL ? call->served.detail : "private";
    return NULL;
}

static bool miss(struct call *call, const char *detail)
{
    if (call->served.detail == NULL)
        call->served.detail = detail;
    return false;
}

static void fetch_afresh(struct call *call, void *flights)
{
    call->cache_use = CACHE_REFRESH;
    cached_fetch(flights, call);
    call->served.detail = "damaged";
}

static bool serve_stored(struct flights *flights, struct call *call, struct generations generations)
{
    struct found found;
    if (flight_join_answered(flights, call, generations))
        return true;
    if (!lookup_key(&found, flights->cache->store, call->policy, &call->key, generations))
        return miss(call, "new");
    if (found.freshness.state != FRESH && found.freshness.if_error && flights->health.is_failing) {
        /* The upstream's answer would be suspect, and this one would be served in its place. */
        health_check_nudge(&flights->health);
        call->outcome = OUTCOME_MISS;
        return lookup_deliver_stale(flights->cache, call);
    }
    if (found.freshness.state == EXPIRED)
        return miss(call, memcmp(&found.entry.generations, &generations, sizeof generations) != 0
                              ? "invalidated"
                              : "expired");
    struct delivery delivery = lookup_delivery(flights->cache, &found, call);
    delivery.on_unreadable = fetch_afresh;
    delivery.context = flights;
    if (!lookup_deliver(flights->cache, &found, call, &delivery))
        return miss(call,
                    delivery.view.raw && found.head.original_size == 0 ? "no-original" : "damaged");
    if (found.freshness.state == STALE_WHILE_REVALIDATING)
        flight_refresh(flights, call, generations);
    if (!call_is_tool(call))
        flights_subscribe(flights, call);
    return true;
}

void cached_fetch(struct flights *flights, struct call *call)
{
    const struct rule *rule = &call->policy->rule;
    if (call->options.refresh && call->cache_use == CACHE_NORMAL)
        call->cache_use = CACHE_REFRESH;
    if (call_is_tool(call) || rule->ttl_ms > 0)
        hex_write(call->served.key, call->key.bytes, KEY_SHORT_DIGITS / 2);
    call->served.detail = bypass_reason(call);
    if (call->cache_use == CACHE_REFRESH)
        miss(call, "refresh");
    if (rule->ttl_ms == 0 && call->cache_use < CACHE_BYPASS)
        stats_note_uncached(call->policy->stats, &call->key);
    if ((rule->ttl_ms == 0 && rule->not_found_ttl_ms == 0) || call->cache_use >= CACHE_BYPASS) {
        if (rate_limit_admit(call, LIMIT_UPSTREAM_CALLS))
            flight_alone(flights, call);
        return;
    }
    struct store *store = flights->cache->store;
    store_read_begin(store);
    struct generations generations = policy_generations(call->policy, store);
    if (call->cache_use == CACHE_REFRESH || !serve_stored(flights, call, generations)) {
        if (!call_is_tool(call))
            shorten_deadline(flights, call);
        flight_share(flights, call, generations);
    }
    store_read_end(store);
}
