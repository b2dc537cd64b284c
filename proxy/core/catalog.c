#include "proxy/core/catalog.h"

#include "proxy/core/core.h"
#include "proxy/core/read_more.h"
#include "proxy/loop/log.h"
#include "proxy/loop/timer.h"

enum {
    ENDPOINTS_MAX = 10000,
    LOOK_AGAIN_MS = 2000, /* names that are in no list make us read it again at most this often */
};

/* Endpoints */

struct endpoint *catalog_find(const struct catalog *catalog, struct span name)
{
    struct table_node *node = table_find(&catalog->by_name, name);
    return node != NULL ? CONTAINER_OF(node, struct endpoint, node) : NULL;
}

static void renew_policy(struct catalog *catalog, struct endpoint *e)
{
    policy_unref(e->policy);
    e->policy =
        policy_new(catalog->core->settings, span_of(e->name), e->writes || e->built_in, &e->stats);
}

static void define(struct catalog *catalog, struct endpoint *e, struct span tool)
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
    renew_policy(catalog, e);
}

static struct endpoint *add(struct catalog *catalog, struct span name)
{
    struct endpoint *e = xcalloc(1, sizeof *e);
    e->name = span_dup(name);
    table_add(&catalog->by_name, &e->node, (struct span){e->name, name.n});
    TAILQ_INSERT_TAIL(&catalog->endpoints, e, link);
    return e;
}

static void learn(struct catalog *catalog, struct span tools)
{
    struct buf scratch = {0};
    for (struct js_walk w = js_elements(tools); js_next(&w);) {
        struct span name = js_text(js_get(w.value, "name"), &scratch);
        struct endpoint *e = catalog_find(catalog, name);
        if (e == NULL && name.n > 0 && catalog->by_name.count < ENDPOINTS_MAX)
            e = add(catalog, name);
        if (e == NULL || e->built_in)
            continue;
        e->listed = true;
        if (!span_equal(blob_span(e->definition), w.value))
            define(catalog, e, w.value);
    }
    buf_free(&scratch);
}

void catalog_reconfigure(struct catalog *catalog)
{
    struct endpoint *e;
    TAILQ_FOREACH (e, &catalog->endpoints, link) {
        renew_policy(catalog, e);
        if (e->built_in)
            e->listed = rule_any_budget(catalog->core->settings->config);
    }
}

/* Reading the list */

/* Logs how many tools are cached, and what an operator should know about that. */
static void report(const struct catalog *catalog)
{
    size_t listed = 0, cached = 0;
    struct buf doubtful = {0};
    const struct endpoint *e;
    TAILQ_FOREACH (e, &catalog->endpoints, link) {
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
    bool needs_hint = cached == 0 && !catalog->core->settings->config->cache.off;
    log_info("upstream ready: %zu tools, %zu cached%s", listed, cached,
             needs_hint ? "; to cache them, pass --ttl 1m or set ttl in an [endpoint] section"
                        : "");
    buf_free(&doubtful);
}

static void take_own_list(struct catalog *catalog, struct span tools)
{
    struct endpoint *e;
    TAILQ_FOREACH (e, &catalog->endpoints, link)
        e->listed &= e->built_in;
    learn(catalog, tools);

    struct key digest = KEY_OF(tools);
    bool has_changed = catalog->settled && memcmp(&digest, &catalog->digest, sizeof digest) != 0;
    catalog->digest = digest;
    if (has_changed && !catalog->clients_know)
        upstream_announce_tools(catalog->core->upstream);
}

static void start_listing(struct catalog *catalog, struct span headers)
{
    catalog->loading = true;
    listing_start(catalog->core, &catalog->listing, headers);
}

static void on_listed(struct listing *listing, struct span tools,
                      const struct upstream_reply *failure)
{
    struct catalog *catalog = CONTAINER_OF(listing, struct catalog, listing);
    struct core *core = catalog->core;
    bool is_usable = upstream_status(core->upstream).usable;
    if (failure != NULL)
        log_at(is_usable && catalog->owes_report ? LEVEL_WARNING : LEVEL_DEBUG,
               "cannot read the upstream's tool list: %.*s", SPAN_ARG(failure->text));
    else if (listing->headers.n > 0)
        learn(catalog, tools);
    else
        take_own_list(catalog, tools);

    catalog->known |= failure == NULL;
    catalog->settled = true;
    catalog->loading = false;
    catalog->loaded_at_ms = loop_now_ms();
    if (catalog->owes_report && is_usable && !listing->relay.from_cache) {
        catalog->owes_report = false;
        report(catalog);
    }
    if (catalog->load_again) {
        catalog->load_again = false;
        start_listing(catalog, SPAN_NONE);
        return;
    }
    catalog->clients_know = false;
    lobby_wake(&core->lobby);
    if (core->on_status != NULL)
        core->on_status(core->context);
}

void catalog_load(struct catalog *catalog, bool clients_know)
{
    catalog->clients_know = clients_know;
    if (catalog->loading)
        catalog->load_again = true;
    else
        start_listing(catalog, SPAN_NONE);
}

bool catalog_look_again(struct catalog *catalog, const struct caller *caller)
{
    /* A caller with an identity may be able to read a list that we or others were refused. */
    struct key asker = KEY_OF(caller->headers);
    bool has_chance = !catalog->known && caller->headers.n > 0 &&
                      memcmp(&asker, &catalog->asker, sizeof asker) != 0;
    if (!catalog->loading &&
        (has_chance || loop_now_ms() - catalog->loaded_at_ms >= LOOK_AGAIN_MS)) {
        catalog->asker = asker;
        start_listing(catalog, caller->headers);
    }
    return catalog->loading;
}

void catalog_init(struct catalog *catalog, struct core *core)
{
    *catalog = (struct catalog){.core = core, .owes_report = true, .listing.done = on_listed};
    TAILQ_INIT(&catalog->endpoints);
    struct endpoint *ours = add(catalog, SPAN(READ_MORE));
    ours->built_in = true;
    define(catalog, ours, span_of(read_more_definition));
    catalog_reconfigure(catalog);
}

void catalog_free(struct catalog *catalog)
{
    for (struct endpoint *e = TAILQ_FIRST(&catalog->endpoints), *next; e != NULL; e = next) {
        next = TAILQ_NEXT(e, link);
        table_remove(&catalog->by_name, &e->node);
        policy_unref(e->policy);
        blob_unref(e->definition);
        free(e->name);
        free(e);
    }
    table_free(&catalog->by_name);
}

/* Showing it */

void catalog_present(struct catalog *catalog, struct buf *out, struct span tools, bool last_page)
{
    struct buf scratch = {0};
    learn(catalog, tools);
    buf_add_char(out, '[');
    for (struct js_walk w = js_elements(tools); js_next(&w);) {
        const struct endpoint *e =
            catalog_find(catalog, js_text(js_get(w.value, "name"), &scratch));
        if (e == NULL || e->built_in || e->policy->rule.hide)
            continue;
        /* A client would hold the envelope against the schema of the original result. */
        bool keeps_schema = e->policy->rule.normalize == NORMALIZE_OFF;
        js_comma(out);
        buf_add_char(out, '{');
        js_add_members(out, w.value, keeps_schema ? NULL : (const char *[]){"outputSchema", NULL});
        buf_add_char(out, '}');
    }
    if (last_page && rule_any_budget(catalog->core->settings->config)) {
        js_comma(out);
        buf_add_string(out, read_more_definition);
    }
    buf_add_char(out, ']');
    buf_free(&scratch);
}
