#include "proxy/core/features/tool_list.h"

#include <sodium.h>

#include "proxy/core/entry/invalidation.h"
#include "proxy/core/listing.h"
#include "proxy/loop/timer.h"

/* Calls to names that are in no list make us read it again at most this often. */
enum { RELOAD_INTERVAL_MS = 2000 };

struct tool_list {
    struct feature feature;
    bool has_tried;   /* the first attempt has ended */
    bool owes_report; /* the next list that the upstream gives is to be logged */
    bool is_loading, loads_again, clients_know;
    uint64_t loaded_at_ms;
    struct key digest;         /* of the last list */
    uint64_t identities[1024]; /* hashes of the last identities whose lists were asked for */
    uint8_t seed[16];
    struct listing listing;

    /* A long list is taken in over several turns of the loop, so that no hit waits for all of it.
     */
    struct buf tools, headers; /* the list, and whose it is; empty between lists */
    struct js_walk unprepared;
    bool is_fallback;
    bool is_long, is_learnt;
    struct timer *preparer;
};

static void report_tool(struct endpoint *e)
{
    const struct rule *rule = &e->policy->rule;
    if (e->reported_reason != rule->reason)
        log_info("tool %s %s, because %s; %s", e->name, rule->is_write ? "writes" : "reads",
                 rule->reason, rule->ttl_ms > 0 ? "cached" : "not cached");
    e->reported_reason = rule->reason;
}

/* Logs how many tools are cached, and what an operator should know about that. */
static void report(struct registry *registry)
{
    size_t listed = 0, cached = 0;
    struct buf doubtful = {0};
    struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        const struct rule *rule = &e->policy->rule;
        if (!e->listed || e->built_in || rule->hide)
            continue;
        report_tool(e);
        listed++;
        cached += rule->ttl_ms > 0;
        if (rule->ttl_ms > 0 && rule->ttl_from_star && e->facts.hints != HINT_READ_ONLY &&
            rule->writes == WRITES_AUTO)
            buf_printf(&doubtful, "%s%s", doubtful.n > 0 ? ", " : "", e->name);
    }
    if (doubtful.n > 0)
        log_warning("[endpoint *] caches tools that have no annotations to say that they only "
                    "read; give writes = on to any that changes something: %s",
                    buf_string(&doubtful));
    bool needs_hint = cached == 0 && !registry->settings->config->cache.off;
    log_info("upstream ready: %zu tools, %zu cached%s", listed, cached,
             needs_hint ? "; to cache them, pass --ttl 1m or set ttl in an [endpoint] section"
                        : "");
    buf_free(&doubtful);
}

static void announce_if_changed(struct tool_list *list, struct span tools)
{
    struct key digest = KEY_OF(tools);
    bool has_changed = list->has_tried && memcmp(&digest, &list->digest, sizeof digest) != 0;
    list->digest = digest;
    if (has_changed && !list->clients_know)
        upstream_announce_tools(list->feature.pipeline->upstream);
}

static uint64_t hash_of(const struct tool_list *list, struct span headers)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)headers.p, headers.n, list->seed);
    return hash;
}

static void load(struct tool_list *list, struct span headers)
{
    list->is_loading = true;
    listing_start(list->feature.pipeline, &list->listing, headers);
}

static void end_load(struct tool_list *list)
{
    struct pipeline *pipeline = list->feature.pipeline;
    if (list->headers.n > 0) {
        uint64_t hash = hash_of(list, buf_span(&list->headers));
        list->identities[hash % COUNT(list->identities)] = hash;
    }
    buf_free(&list->tools);
    buf_free(&list->headers);
    list->has_tried = true;
    list->is_loading = false;
    list->loaded_at_ms = loop_now_ms();
    if (list->owes_report && upstream_status(pipeline->upstream).usable && !list->is_fallback) {
        list->owes_report = false;
        report(pipeline->registry);
    }
    if (list->loads_again) {
        list->loads_again = false;
        load(list, SPAN_NONE);
        return;
    }
    list->clients_know = false;
    pipeline_wake(pipeline);
}

static void take_in(void *context)
{
    struct tool_list *list = context;
    struct registry *registry = list->feature.pipeline->registry;
    if (list->is_learnt) {
        end_load(list);
        return;
    }
    if (list->preparer != NULL && registry_prepare(registry, &list->unprepared)) {
        list->is_long = true;
    } else {
        registry->known = list->is_learnt = true;
        registry_learn(registry, buf_span(&list->tools), list->headers.n == 0);
        if (list->headers.n == 0)
            announce_if_changed(list, buf_span(&list->tools));
    }
    if (list->is_long) /* the report has a line for each tool, and so gets a turn too */
        timer_start(list->preparer, 1);
    else
        end_load(list);
}

static void on_listed(struct listing *listing, struct span tools,
                      const struct upstream_reply *failure)
{
    struct tool_list *list = CONTAINER_OF(listing, struct tool_list, listing);
    buf_add(&list->headers, buf_span(&listing->headers));
    list->is_fallback = listing->is_fallback;
    if (failure != NULL) {
        bool is_usable = upstream_status(list->feature.pipeline->upstream).usable;
        log_at(is_usable && list->owes_report ? LEVEL_WARNING : LEVEL_DEBUG,
               "cannot read the upstream's tool list: %.*s", SPAN_ARG(failure->text));
        end_load(list);
        return;
    }
    buf_add(&list->tools, tools);
    list->unprepared = js_elements(buf_span(&list->tools));
    list->is_long = list->is_learnt = false;
    take_in(list);
}

void tool_list_reload(struct tool_list *list, bool clients_know)
{
    list->clients_know = clients_know;
    memset(list->identities, 0, sizeof list->identities);
    if (list->is_loading)
        list->loads_again = true;
    else
        load(list, SPAN_NONE);
}

void tool_list_report_next(struct tool_list *list)
{
    list->owes_report = true;
    if (list->has_tried)
        tool_list_reload(list, false);
}

bool tool_list_has_tried(const struct tool_list *list)
{
    return list->has_tried;
}

/* Hooks */

/* Whether the call is cached on the word of a tool list, which may not be this caller's. An
 * identity's own list may have tools that ours lacks, or say that one of them writes. */
static bool needs_own_list(const struct request *request)
{
    return request->caller.headers.n > 0 && request->policy->rule.ttl_ms > 0 &&
           !request->policy->rule.is_by_config;
}

static enum hook_result admit(struct feature *feature, struct call *call)
{
    struct tool_list *list = CONTAINER_OF(feature, struct tool_list, feature);
    struct span headers = call->request.caller.headers;
    if (list->tools.n > 0 && call->endpoint != NULL && !call->endpoint->listed)
        return HOOK_WAIT; /* its policy depends on the rest of the list */
    bool is_listed = call->endpoint != NULL && !call->is_retry;
    if (is_listed && !needs_own_list(&call->request))
        return HOOK_GO_ON;
    uint64_t hash = headers.n > 0 ? hash_of(list, headers) : 0;
    bool is_new = hash != 0 && list->identities[hash % COUNT(list->identities)] != hash;
    if (is_listed && !is_new)
        return HOOK_GO_ON;
    if (!list->is_loading && (is_new || loop_now_ms() - list->loaded_at_ms >= RELOAD_INTERVAL_MS))
        load(list, headers);
    return list->is_loading ? HOOK_WAIT : HOOK_GO_ON;
}

static void on_outdated(struct feature *feature, struct call *call)
{
    struct tool_list *list = CONTAINER_OF(feature, struct tool_list, feature);
    invalidate_methods(feature->pipeline, SPAN("\"notifications/tools/list_changed\""));
    if (!list->is_loading && !feature->pipeline->is_stopping)
        load(list, call->request.caller.headers);
}

static void stop(struct feature *feature)
{
    struct tool_list *list = CONTAINER_OF(feature, struct tool_list, feature);
    if (list->is_loading && list->tools.n == 0)
        listing_cancel(&list->listing);
    buf_free(&list->tools);
    buf_free(&list->headers);
    list->is_loading = false;
    timer_free(list->preparer);
    list->preparer = NULL;
}

struct tool_list *tool_list_add(struct pipeline *pipeline)
{
    struct tool_list *list = xmalloc(sizeof *list);
    *list = (struct tool_list){{.admit = admit, .outdated = on_outdated, .stop = stop},
                               .owes_report = true,
                               .listing = {ORIGIN_PROXY, on_listed},
                               .preparer = timer_new(take_in, list)};
    randombytes_buf(list->seed, sizeof list->seed);
    pipeline_add(pipeline, &list->feature);
    return list;
}
