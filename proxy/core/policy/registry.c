#include "proxy/core/policy/registry.h"

#include "base/log.h"
#include "config/quote.h"

enum { ENDPOINTS_MAX = 10000, PREPARED_AT_ONCE = 64 << 10 /* bytes of definitions */ };

struct endpoint *registry_find(const struct registry *registry, struct span name)
{
    struct table_node *node = table_find(&registry->by_name, name);
    return node != NULL ? CONTAINER_OF(node, struct endpoint, node) : NULL;
}

/*
 * A name that is not listed may still be a tool. If no list could be read, or this caller may get
 * another list than ours, it may well be one that writes, and so no glob makes it cached.
 */
struct policy *registry_unlisted_policy(struct registry *registry, struct span name,
                                        const struct caller *caller)
{
    bool may_be_listed =
        !registry->known || caller->headers.n > 0 || !js_is_empty(caller->capabilities);
    char *text = span_dup(name);
    struct tool_facts facts = {may_be_listed ? HINT_UNLISTED : 0, tool_name_read(text)};
    free(text);
    struct policy *policy =
        policy_new(registry->settings, name, NULL, &facts,
                   registry->server_writes || !registry->known, &registry->unlisted);
    policy->is_unlisted = true;
    return policy;
}

/* Learning */

static struct listing_options listing_options_of(const struct policy *policy)
{
    struct span schema =
        policy->noted_schema.n > 0 ? buf_span(&policy->noted_schema) : policy->output_schema;
    return (struct listing_options){
        .trims = policy->rule.normalize != NORMALIZE_OFF,
        .adds_refresh = policy_takes_refresh(policy),
        .output_schema = policy_keeps_schema(policy) ? schema : SPAN_NONE,
        .description = policy->rule.description,
    };
}

/* Written when it is first needed, and kept until the definition or its options change. */
static struct span listing_of(struct endpoint *e)
{
    if (e->listing.n == 0) {
        struct listing_options options = listing_options_of(e->policy);
        options.adds_refresh &= !e->built_in;
        tool_listing_write(&e->listing, e->definition->bytes, &options);
    }
    return buf_span(&e->listing);
}

static bool is_shown(const struct endpoint *e)
{
    return e->listed && (e->built_in || !e->policy->rule.hide);
}

/* Whether the new policy lists the tool otherwise than the old. Some options apply to only some
 * tools, so where they differ the bytes decide. */
static bool relist(struct endpoint *e, const struct policy *old)
{
    struct listing_options before = listing_options_of(old), after = listing_options_of(e->policy);
    if (listing_options_equal(&before, &after))
        return false;
    struct buf listed = e->listing;
    e->listing = (struct buf){0};
    if (listed.n == 0)
        tool_listing_write(&listed, e->definition->bytes, &before);
    bool differs = !span_equal(buf_span(&listed), listing_of(e));
    buf_free(&listed);
    return differs;
}

/* True if clients now see the tool otherwise, given that its definition is the same. */
static bool renew_policy(struct registry *registry, struct endpoint *e)
{
    struct policy *old = e->policy;
    bool was_shown = old != NULL && is_shown(e);
    e->policy = policy_new(registry->settings, span_of(e->name), e->definition, &e->facts,
                           registry->server_writes, &e->stats);
    if (e->built_in)
        e->listed = rule_any_budget(registry->settings->config);
    bool differs = old != NULL && relist(e, old);
    policy_unref(old);
    return is_shown(e) != was_shown || (was_shown && differs);
}

/* Only a tool's policy says whether it writes, so a change in that makes all policies again. */
static void set_server_writes(struct registry *registry, bool server_writes)
{
    struct endpoint *e;
    if (server_writes == registry->server_writes)
        return;
    registry->server_writes = server_writes;
    TAILQ_FOREACH (e, &registry->endpoints, link)
        renew_policy(registry, e);
}

static void note_writers(struct registry *registry)
{
    bool server_writes = false;
    struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link)
        server_writes |= e->listed && !e->built_in && e->policy->rule.effect == EFFECT_WRITES;
    set_server_writes(registry, server_writes);
}

/* Names, once, the tools that a catch-all would cache if they were known to read. */
static void report_unknown(struct registry *registry)
{
    struct buf names = {0};
    struct endpoint *e;
    if (!rule_any_catch_all_ttl(registry->settings->config))
        return;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        const struct rule *rule = &e->policy->rule;
        if (!e->listed || e->built_in || rule->hide || rule->effect != EFFECT_UNKNOWN ||
            e->is_reported_unknown)
            continue;
        e->is_reported_unknown = true;
        buf_add_char(&names, ' ');
        quote_word(&names, e->name);
    }
    if (names.n > 0)
        log_warning("some tools are not known to read, so they are not cached, and a call to one "
                    "empties the cache; to cache those that only read, add "
                    "[endpoint%s] with writes = off, or with a ttl",
                    buf_string(&names));
    buf_free(&names);
}

static void define(struct endpoint *e, struct span tool)
{
    blob_unref(e->definition);
    e->definition = blob_copy(tool);
    buf_free(&e->listing);
    e->input_schema = js_get(e->definition->bytes, "inputSchema");
    e->has_param_headers = span_contains(e->input_schema, "x-mcp-header");
    if (e->built_in)
        return;
    e->facts.traits = tool_traits_of(tool);
    e->facts.output_schema = js_get(e->definition->bytes, "outputSchema");
    e->facts.has_own_refresh =
        js_get(js_get(e->input_schema, "properties"), REFRESH_ARGUMENT).n > 0;
}

/* The schema gives destructiveHint and idempotentHint a meaning only for a tool that writes. So
 * they say nothing beside `readOnlyHint: true`, and without it they say that the tool writes. */
static unsigned hints_of(struct span tool)
{
    struct span annotations = js_get(tool, "annotations");
    enum js_type read_only = js_type(js_get(annotations, "readOnlyHint"));
    if (read_only == JS_TRUE)
        return HINT_READ_ONLY;
    bool describes_write = js_type(js_get(annotations, "destructiveHint")) > JS_NULL ||
                           js_type(js_get(annotations, "idempotentHint")) > JS_NULL;
    return read_only == JS_FALSE || describes_write ? HINT_WRITES : HINT_NOTHING;
}

/* A tool that writes for any caller stays a write. Only our own list replaces what was known, and
 * only if callers have no identities, for which the upstream might list other things. */
static void update(struct registry *registry, struct endpoint *e, struct span tool, bool is_ours)
{
    bool replaces = is_ours && registry->settings->config->upstream.forward_header.count == 0;
    bool is_same = span_equal(blob_span(e->definition), tool);
    unsigned hints =
        is_same && !replaces ? e->facts.hints : hints_of(tool) | (replaces ? 0 : e->facts.hints);
    if (is_same && hints == e->facts.hints)
        return;
    e->facts.hints = hints;
    define(e, tool);
    renew_policy(registry, e);
}

static struct endpoint *add(struct registry *registry, struct span name)
{
    struct endpoint *e = xcalloc(1, sizeof *e);
    e->name = span_dup(name);
    e->facts.name = tool_name_read(e->name);
    table_add(&registry->by_name, &e->node, (struct span){e->name, name.n});
    TAILQ_INSERT_TAIL(&registry->endpoints, e, link);
    return e;
}

void registry_add_built_in(struct registry *registry, const char *name, const char *definition)
{
    struct endpoint *e = add(registry, span_of(name));
    e->built_in = true;
    e->facts.hints = HINT_UNLISTED;
    define(e, span_of(definition));
    renew_policy(registry, e);
}

static void add_listing(struct buf *out, struct endpoint *e)
{
    js_comma(out);
    buf_add(out, listing_of(e));
}

/* Takes in an array of tools. `seen`, unless it is NULL, gains a pointer to the endpoint of each.
 */
static void learn(struct registry *registry, struct span tools, bool is_whole, struct buf *seen)
{
    struct endpoint *e;
    if (is_whole) {
        TAILQ_FOREACH (e, &registry->endpoints, link)
            e->listed &= e->built_in;
    }
    struct buf scratch = {0};
    for (struct js_walk w = js_elements(tools); js_next(&w);) {
        struct span name = js_text(js_get(w.value, "name"), &scratch);
        e = registry_find(registry, name);
        if (e == NULL && name.n > 0 && registry->by_name.count < ENDPOINTS_MAX)
            e = add(registry, name);
        if (e == NULL || e->built_in)
            continue;
        e->listed = true;
        update(registry, e, w.value, is_whole);
        if (seen != NULL)
            buf_add_bytes(seen, &e, sizeof(struct endpoint *));
    }
    buf_free(&scratch);
    note_writers(registry);
    report_unknown(registry);
}

void registry_learn(struct registry *registry, struct span tools, bool is_whole)
{
    learn(registry, tools, is_whole, NULL);
}

bool registry_prepare(struct registry *registry, struct js_walk *tools)
{
    struct buf scratch = {0};
    size_t done = 0;
    for (; done < PREPARED_AT_ONCE && js_next(tools); done += tools->value.n) {
        struct span name = js_text(js_get(tools->value, "name"), &scratch);
        if (name.n == 0 || registry_find(registry, name) != NULL ||
            registry->by_name.count >= ENDPOINTS_MAX)
            continue;
        struct endpoint *e = add(registry, name);
        update(registry, e, tools->value, false);
        listing_of(e);
        if (e->policy->rule.effect == EFFECT_WRITES && !registry->server_writes) {
            set_server_writes(registry, true);
            done += registry->by_name.count * tools->value.n; /* it went over all tools again */
        }
    }
    buf_free(&scratch);
    return done >= PREPARED_AT_ONCE;
}

/* Presenting */

void registry_present(struct registry *registry, const struct client *client, struct buf *out,
                      struct span tools, bool is_last_page)
{
    struct buf seen = {0};
    struct endpoint *e;
    learn(registry, tools, false, &seen);
    buf_add_char(out, '[');
    for (size_t i = 0; i < seen.n / sizeof(struct endpoint *); i++) {
        e = ((struct endpoint **)seen.p)[i];
        if (is_shown(e) && client_may_call(client, span_of(e->name)))
            add_listing(out, e);
    }
    for (e = TAILQ_FIRST(&registry->endpoints); e != NULL && e->built_in; e = TAILQ_NEXT(e, link))
        if (is_last_page && e->listed)
            add_listing(out, e);
    buf_add_char(out, ']');
    buf_free(&seen);
}

/* Settings */

bool registry_configure(struct registry *registry, struct settings *settings)
{
    bool has_changed = false;
    settings_unref(registry->settings);
    registry->settings = settings_ref(settings);
    struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link)
        has_changed |= renew_policy(registry, e);
    note_writers(registry);
    report_unknown(registry);
    for (size_t i = 0; i < METHOD_COUNT; i++) {
        policy_unref(registry->method_policies[i]);
        registry->method_policies[i] =
            policy_new_for_method(settings, &methods[i], &registry->method_stats);
    }
    return has_changed;
}

void registry_init(struct registry *registry, struct settings *settings)
{
    *registry = (struct registry){0};
    TAILQ_INIT(&registry->endpoints);
    registry_configure(registry, settings);
}

void registry_free(struct registry *registry)
{
    for (struct endpoint *e = TAILQ_FIRST(&registry->endpoints), *next; e != NULL; e = next) {
        next = TAILQ_NEXT(e, link);
        table_remove(&registry->by_name, &e->node);
        policy_unref(e->policy);
        blob_unref(e->definition);
        buf_free(&e->listing);
        free(e->name);
        free(e);
    }
    for (size_t i = 0; i < METHOD_COUNT; i++)
        policy_unref(registry->method_policies[i]);
    table_free(&registry->by_name);
    settings_unref(registry->settings);
}
