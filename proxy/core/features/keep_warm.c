/*
 * keep_warm: refreshes an endpoint's entries that are most in demand, once a watch has invalidated
 * them and shortly before their ttl ends. The arguments are held in memory only.
 */
#include <sys/param.h>

#include "config/keys.h"
#include "proxy/core/call.h"
#include "proxy/core/feature_list.h"
#include "proxy/loop/timer.h"

enum {
    SWEEP_MS = 100,
    HALF_LIFE_MS = 10 * 60 * 1000, /* of an entry's count of calls */
    UNASKED_REFRESHES_MAX = 2,     /* then the demand counts as having stopped */
    RETRY_MS = 30000,              /* after a refresh that stored nothing */
    YIELD_MS = 2000,               /* how long a refresh waits for the upstream to be idle */
    REQUEST_MAX = 16 << 10,
    KEEP_WARM_MAX = 1000,
};

/* A call that has been made lately. */
struct demand {
    struct key key;
    struct table_node node;
    struct blob *request; /* the arguments, then the caller's identity */
    size_t arguments_size;
    struct client *client; /* the last to ask, whose own child or session may hold the answer */
    uint64_t calls, halved_ms, asked_ms;
    unsigned unasked_refreshes;
    uint64_t unasked_since_ms; /* the time of the first of those */

    /* What the last refresh was for, so that one that fails is not tried again at once. */
    uint64_t tried_id, tried_watches, tried_ms;
};

struct warm_endpoint {
    const struct endpoint *endpoint;
    struct demand **demands; /* after a sweep, the most wanted first */
    size_t count;
    LIST_ENTRY(warm_endpoint) link;
};

struct keep_warm {
    struct feature feature;
    struct table by_key;
    LIST_HEAD(, warm_endpoint) endpoints;
    struct timer *timer;
    uint64_t yields_since_ms; /* when a refresh became due while callers were using the upstream */

    /* One refresh runs at a time. It has its own reference to what it borrows. */
    struct call call;
    struct blob *request; /* NULL while none runs */
};

static size_t wanted_count(const struct policy *policy)
{
    const struct rule *rule = &policy->rule;
    return rule->ttl_ms > 0 && !rule_invalidates(rule) ? MIN(rule->keep_warm, KEEP_WARM_MAX) : 0;
}

static void forget(struct keep_warm *warm, struct warm_endpoint *e, size_t index)
{
    struct demand *demand = e->demands[index];
    e->demands[index] = e->demands[--e->count];
    table_remove(&warm->by_key, &demand->node);
    blob_unref(demand->request);
    free(demand);
}

/* Counting calls */

static struct warm_endpoint *warm_endpoint_of(struct keep_warm *warm,
                                              const struct endpoint *endpoint)
{
    struct warm_endpoint *e;
    LIST_FOREACH (e, &warm->endpoints, link)
        if (e->endpoint == endpoint)
            return e;
    e = xcalloc(1, sizeof *e);
    e->endpoint = endpoint;
    LIST_INSERT_HEAD(&warm->endpoints, e, link);
    return e;
}

/* More are tracked than are kept warm, so that a newcomer can rise. It replaces the least wanted.
 */
static struct demand *add_demand(struct keep_warm *warm, const struct call *call,
                                 const struct endpoint *endpoint)
{
    struct warm_endpoint *e = warm_endpoint_of(warm, endpoint);
    if (e->count >= 4 * wanted_count(call->request.policy) + 16) {
        size_t least = 0;
        for (size_t i = 1; i < e->count; i++)
            least = e->demands[i]->calls < e->demands[least]->calls ? i : least;
        forget(warm, e, least);
    }
    struct buf request = {0};
    buf_add(&request, call->request.arguments);
    buf_add(&request, call->request.caller.headers);
    struct demand *demand = xmalloc(sizeof *demand);
    *demand =
        (struct demand){call->request.key, .request = blob_take(&request),
                        .arguments_size = call->request.arguments.n, .halved_ms = loop_now_ms()};
    if (warm->by_key.count == 0)
        timer_start(warm->timer, SWEEP_MS);
    table_add(&warm->by_key, &demand->node, key_span(&demand->key));
    e->demands = xrealloc(e->demands, (e->count + 1) * sizeof(struct demand *));
    return e->demands[e->count++] = demand;
}

/* Only a call that the proxy could make again by itself counts. */
static void on_key(struct feature *feature, struct call *call)
{
    struct keep_warm *warm = CONTAINER_OF(feature, struct keep_warm, feature);
    const struct request *request = &call->request;
    if (wanted_count(request->policy) == 0 || call->endpoint == NULL || request->has_own_key ||
        request->cache_use >= CACHE_BYPASS || request->origin == ORIGIN_KEEP_WARM ||
        request->arguments.n + request->caller.headers.n > REQUEST_MAX)
        return;
    struct table_node *node = table_find(&warm->by_key, key_span(&request->key));
    struct demand *demand = node != NULL ? CONTAINER_OF(node, struct demand, node)
                                         : add_demand(warm, call, call->endpoint);
    demand->calls++;
    demand->client = request->client;
    demand->asked_ms = loop_now_ms();
    demand->unasked_refreshes = 0;
}

/* Refreshing */

static void on_refreshed(struct call *call)
{
    struct keep_warm *warm = CONTAINER_OF(call, struct keep_warm, call);
    call_end(call);
    blob_unref(warm->request);
    warm->request = NULL;
    timer_start(warm->timer, 1);
}

/* A reload may have made the tool a write while the call waited. */
static bool is_still_wanted(struct call *call, const struct endpoint *endpoint)
{
    return endpoint != NULL && wanted_count(call->request.policy) > 0;
}

static void refresh(struct keep_warm *warm, const struct endpoint *endpoint, struct demand *demand)
{
    struct span request = demand->request->bytes;
    if (demand->unasked_refreshes++ == 0)
        demand->unasked_since_ms = loop_now_ms();
    warm->request = blob_ref(demand->request);
    warm->call = (struct call){
        .request = {.origin = ORIGIN_KEEP_WARM,
                    .cache_use = CACHE_REFRESH,
                    .caller.headers = span_after(request, demand->arguments_size),
                    .client = demand->client,
                    .name = span_of(endpoint->name),
                    .arguments = {request.p, demand->arguments_size}},
        .prepare = is_still_wanted,
        .done = on_refreshed,
    };
    if (call_start(warm->feature.pipeline, &warm->call))
        on_refreshed(&warm->call);
}

/* An entry that a write or a purge has removed is left for the next caller to fetch. */
static bool is_due(const struct found *found, const struct demand *demand, const struct rule *rule,
                   struct generations now)
{
    const struct generations *then = &found->entry.generations;
    if (found->head.answer.code != 0 || then->writes != now.writes ||
        (demand->tried_id == found->entry.id && demand->tried_watches == now.watches &&
         loop_now_ms() - demand->tried_ms < RETRY_MS))
        return false;
    uint64_t lead_ms = MAX(rule->ttl_ms / 10, 2 * (found->head.execution_time_ms + SWEEP_MS));
    return then->watches != now.watches ||
           found->freshness.age_ms >= rule->ttl_ms - MIN(lead_ms, rule->ttl_ms / 2);
}

/* Callers come first. A refresh waits for the upstream to be idle or, if it never is, for room. */
static bool may_refresh(struct keep_warm *warm)
{
    const struct pipeline *pipeline = warm->feature.pipeline;
    struct upstream_status status = upstream_status(pipeline->upstream);
    if (warm->yields_since_ms == 0)
        warm->yields_since_ms = loop_now_ms();
    if (!status.usable || pipeline->is_unhealthy || status.queued > 0)
        return false;
    return status.running == 0 ||
           (loop_now_ms() - warm->yields_since_ms >= YIELD_MS &&
            2 * status.running < pipeline->registry->settings->config->upstream.max_concurrent);
}

/* Returns whether any entry is due. */
static bool refresh_first_due(struct keep_warm *warm, const struct warm_endpoint *e)
{
    struct store *store = warm->feature.pipeline->store;
    const struct policy *policy = e->endpoint->policy;
    struct demand *due = NULL;
    struct found found;
    store_read_begin(store);
    struct generations now = policy_generations(policy, store);
    for (size_t i = 0; due == NULL && i < MIN(e->count, wanted_count(policy)); i++)
        if (lookup_key(&found, store, policy, &e->demands[i]->key, now) &&
            is_due(&found, e->demands[i], &policy->rule, now))
            due = e->demands[i];
    store_read_end(store);
    if (due != NULL && may_refresh(warm)) {
        warm->yields_since_ms = 0;
        due->tried_id = found.entry.id;
        due->tried_watches = now.watches;
        due->tried_ms = loop_now_ms();
        refresh(warm, e->endpoint, due);
    }
    return due != NULL;
}

static int by_calls(const void *a, const void *b)
{
    uint64_t x = (*(struct demand *const *)a)->calls, y = (*(struct demand *const *)b)->calls;
    return (x < y) - (x > y);
}

static void rank(struct keep_warm *warm, struct warm_endpoint *e)
{
    /* When demand for one has stopped, those that have been quiet as long do not take its place. */
    uint64_t quiet_ms = 0;
    for (size_t i = 0; i < e->count; i++)
        if (e->demands[i]->unasked_refreshes >= UNASKED_REFRESHES_MAX)
            quiet_ms = MAX(quiet_ms, e->demands[i]->unasked_since_ms);
    for (size_t i = e->count; i-- > 0;) {
        struct demand *demand = e->demands[i];
        if (loop_now_ms() - demand->halved_ms >= HALF_LIFE_MS) {
            demand->halved_ms = loop_now_ms();
            demand->calls /= 2;
        }
        if (demand->calls == 0 || demand->unasked_refreshes >= UNASKED_REFRESHES_MAX ||
            (demand->unasked_refreshes == 0 && demand->asked_ms < quiet_ms) ||
            wanted_count(e->endpoint->policy) == 0)
            forget(warm, e, i);
    }
    qsort(e->demands, e->count, sizeof(struct demand *), by_calls);
}

static void on_sweep(void *context)
{
    struct keep_warm *warm = context;
    bool is_any_due = warm->request != NULL;
    struct warm_endpoint *e;
    LIST_FOREACH (e, &warm->endpoints, link) {
        rank(warm, e);
        is_any_due = is_any_due || refresh_first_due(warm, e);
    }
    if (!is_any_due)
        warm->yields_since_ms = 0;
    if (warm->by_key.count > 0)
        timer_start(warm->timer, SWEEP_MS);
}

static void configure(struct feature *feature, struct settings *settings)
{
    const struct config *config = settings->config;
    feature->key = NULL;
    for (size_t i = 0; i < config->section_count; i++)
        if (config->sections[i].rule.keep_warm > 0)
            feature->key = on_key;
}

static void stop(struct feature *feature)
{
    struct keep_warm *warm = CONTAINER_OF(feature, struct keep_warm, feature);
    if (warm->request != NULL)
        on_refreshed(&warm->call);
    timer_stop(warm->timer);
    feature->key = NULL;
    pipeline_update_hooks(feature->pipeline);
}

static void free_feature(struct feature *feature)
{
    struct keep_warm *warm = CONTAINER_OF(feature, struct keep_warm, feature);
    timer_free(warm->timer);
    for (struct warm_endpoint *e = LIST_FIRST(&warm->endpoints), *next; e != NULL; e = next) {
        next = LIST_NEXT(e, link);
        while (e->count > 0)
            forget(warm, e, 0);
        free(e->demands);
        free(e);
    }
    table_free(&warm->by_key);
}

void keep_warm_add(struct pipeline *pipeline)
{
    struct keep_warm *warm = xmalloc(sizeof *warm);
    *warm = (struct keep_warm){{.configure = configure, .stop = stop, .free = free_feature},
                               .timer = timer_new(on_sweep, warm)};
    pipeline_add(pipeline, &warm->feature);
}
