#include "proxy/core/registry.h"

#include "base/log.h"
#include "proxy/core/core.h"
#include "proxy/core/read_more.h"
#include "proxy/loop/timer.h"

enum {
    ENDPOINTS_MAX = 10000,
    LOOK_AGAIN_MS = 2000, /* names that are in no list make us read it again at most this often */
};

/* Endpoints */

struct endpoint *registry_find(const struct registry *registry, struct span name)
{
    struct table_node *node = table_find(&registry->by_name, name);
    return node != NULL ? CONTAINER_OF(node, struct endpoint, node) : NULL;
}

static void renew_policy(struct registry *registry, struct endpoint *e)
{
    policy_unref(e->policy);
    e->policy =
        policy_new(registry->core->settings, span_of(e->name), e->writes || e->built_in, &e->stats);
}

static void define(struct registry *registry, struct endpoint *e, struct span tool)
{
    blob_unref(e->definition);
    e->definition = blob_copy(tool);
    e->input_schema = js_get(e->definition->bytes, "inputSchema");
    e->mirrors_params = span_contains(e->input_schema, "x-mcp-header");

    struct span annotations = js_get(tool, "annotations");
    enum js_type read_only = js_type(js_get(annotations, "readOnlyHint"));
    enum js_type destructive = js_type(js_get(annotations, "destructiveHint"));
    e->annotated = read_only == JS_TRUE || read_only == JS_FALSE || destructive == JS_TRUE;
    e->writes = read_only == JS_FALSE || destructive == JS_TRUE;
    renew_policy(registry, e);
}

static struct endpoint *add(struct registry *registry, struct span name)
{
    struct endpoint *e = xcalloc(1, sizeof *e);
    e->name = span_dup(name);
    table_add(&registry->by_name, &e->node, (struct span){e->name, name.n});
    TAILQ_INSERT_TAIL(&registry->endpoints, e, link);
    return e;
}

static void learn(struct registry *registry, struct span tools)
{
    struct buf scratch = {0};
    for (struct js_walk w = js_elements(tools); js_next(&w);) {
        struct span name = js_text(js_get(w.value, "name"), &scratch);
        struct endpoint *e = registry_find(registry, name);
        if (e == NULL && name.n > 0 && registry->by_name.count < ENDPOINTS_MAX)
            e = add(registry, name);
        if (e == NULL || e->built_in)
            continue;
        e->listed = true;
        if (!span_equal(blob_span(e->definition), w.value))
            define(registry, e, w.value);
    }
    buf_free(&scratch);
}

void registry_reconfigure(struct registry *registry)
{
    struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        renew_policy(registry, e);
        if (e->built_in)
            e->listed = rule_any_budget(registry->core->settings->config);
    }
}

/* Reading the list */

/* Logs how many tools are cached, and what an operator should know about that. */
static void report(const struct registry *registry)
{
    size_t listed = 0, cached = 0;
    struct buf doubtful = {0};
    const struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        const struct rule *rule = &e->policy->rule;
        if (!e->listed || e->built_in || rule->hide)
            continue;
        listed++;
        cached += rule->ttl_ms > 0;
        if (rule->ttl_ms > 0 && rule->ttl_from_star && !e->annotated)
            buf_printf(&doubtful, "%s%s", doubtful.n > 0 ? ", " : "", e->name);
    }
    if (doubtful.n > 0)
        log_warning("[endpoint *] caches tools that have no annotations to say that they only "
                    "read; give ttl = 0 to any that changes something: %s",
                    buf_string(&doubtful));
    bool needs_hint = cached == 0 && !registry->core->settings->config->cache.off;
    log_info("upstream ready: %zu tools, %zu cached%s", listed, cached,
             needs_hint ? "; to cache them, pass --ttl 1m or set ttl in an [endpoint] section"
                        : "");
    buf_free(&doubtful);
}

static void take_own_list(struct registry *registry, struct span tools)
{
    struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link)
        e->listed &= e->built_in;
    learn(registry, tools);

    struct key digest = KEY_OF(tools);
    bool has_changed = registry->settled && memcmp(&digest, &registry->digest, sizeof digest) != 0;
    registry->digest = digest;
    if (has_changed && !registry->clients_know)
        upstream_announce_tools(registry->core->upstream);
}

static void start_listing(struct registry *registry, struct span headers)
{
    registry->loading = true;
    listing_start(registry->core, &registry->listing, headers);
}

static void on_listed(struct listing *listing, struct span tools,
                      const struct upstream_reply *failure)
{
    struct registry *registry = CONTAINER_OF(listing, struct registry, listing);
    struct core *core = registry->core;
    bool is_usable = upstream_status(core->upstream).usable;
    if (failure != NULL)
        log_at(is_usable && registry->owes_report ? LEVEL_WARNING : LEVEL_DEBUG,
               "cannot read the upstream's tool list: %.*s", SPAN_ARG(failure->text));
    else if (listing->headers.n > 0)
        learn(registry, tools);
    else
        take_own_list(registry, tools);

    registry->known |= failure == NULL;
    registry->settled = true;
    registry->loading = false;
    registry->loaded_at_ms = loop_now_ms();
    if (registry->owes_report && is_usable && !listing->passthrough.from_cache) {
        registry->owes_report = false;
        report(registry);
    }
    if (registry->load_again) {
        registry->load_again = false;
        start_listing(registry, SPAN_NONE);
        return;
    }
    registry->clients_know = false;
    startup_queue_wake(&core->startup_queue);
    if (core->on_status != NULL)
        core->on_status(core->context);
}

void registry_load(struct registry *registry, bool clients_know)
{
    registry->clients_know = clients_know;
    if (registry->loading)
        registry->load_again = true;
    else
        start_listing(registry, SPAN_NONE);
}

bool registry_look_again(struct registry *registry, const struct caller *caller)
{
    /* A caller with an identity may be able to read a list that we or others were refused. */
    struct key asker = KEY_OF(caller->headers);
    bool has_chance = !registry->known && caller->headers.n > 0 &&
                      memcmp(&asker, &registry->asker, sizeof asker) != 0;
    if (!registry->loading &&
        (has_chance || loop_now_ms() - registry->loaded_at_ms >= LOOK_AGAIN_MS)) {
        registry->asker = asker;
        start_listing(registry, caller->headers);
    }
    return registry->loading;
}

void registry_init(struct registry *registry, struct core *core)
{
    *registry = (struct registry){.core = core, .owes_report = true, .listing.done = on_listed};
    TAILQ_INIT(&registry->endpoints);
    struct endpoint *ours = add(registry, SPAN(READ_MORE));
    ours->built_in = true;
    define(registry, ours, span_of(read_more_definition));
    registry_reconfigure(registry);
}

void registry_free(struct registry *registry)
{
    for (struct endpoint *e = TAILQ_FIRST(&registry->endpoints), *next; e != NULL; e = next) {
        next = TAILQ_NEXT(e, link);
        table_remove(&registry->by_name, &e->node);
        policy_unref(e->policy);
        blob_unref(e->definition);
        free(e->name);
        free(e);
    }
    table_free(&registry->by_name);
}

/* Showing it */

void registry_present(struct registry *registry, struct buf *out, struct span tools, bool last_page)
{
    struct buf scratch = {0};
    learn(registry, tools);
    buf_add_char(out, '[');
    for (struct js_walk w = js_elements(tools); js_next(&w);) {
        const struct endpoint *e =
            registry_find(registry, js_text(js_get(w.value, "name"), &scratch));
        if (e == NULL || e->built_in || e->policy->rule.hide)
            continue;
        /* A client would hold the envelope against the schema of the original result. */
        bool keeps_schema = e->policy->rule.normalize == NORMALIZE_OFF;
        js_comma(out);
        buf_add_char(out, '{');
        js_add_members(out, w.value, keeps_schema ? NULL : (const char *[]){"outputSchema", NULL});
        buf_add_char(out, '}');
    }
    if (last_page && rule_any_budget(registry->core->settings->config)) {
        js_comma(out);
        buf_add_string(out, read_more_definition);
    }
    buf_add_char(out, ']');
    buf_free(&scratch);
}
