#include "proxy/core/policy/policy.h"

#include "normalize/conform.h"
#include "json/json.h"

struct key policy_write_tag(const struct config *config, const char *endpoint)
{
    return KEY_OF(SPAN("write mark"), config_identity(config), span_of(endpoint));
}

struct key policy_watch_tag(const struct config *config, const struct watch_config *watch)
{
    return KEY_OF(SPAN("watch mark"), config_identity(config), span_of(watch->endpoint),
                  span_of(watch->arguments));
}

static void add_list(struct buf *out, const struct strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        buf_add_bytes(out, list->items[i], strlen(list->items[i]) + 1);
    buf_add_char(out, '\n');
}

/* Lifetimes and budgets are left out: they apply to what is already stored. So is `normalize.keep`,
 * which changes only some texts, and which each entry records. */
static struct key salt_of(const struct config *config, struct span name, const struct rule *rule,
                          enum result_mode mode)
{
    struct buf settings = {0};
    buf_printf(&settings, "%d %d\n", (int)mode, (int)rule->detect_errors);
    add_list(&settings, &rule->error_match);
    add_list(&settings, &rule->no_cache_match);
    add_list(&settings, &rule->key_ignore);
    struct key salt = KEY_OF(SPAN("call"), config_identity(config), name, buf_span(&settings));
    buf_free(&settings);
    return salt;
}

static struct key *watch_tags_of(const struct config *config, const struct strings *names)
{
    struct key *tags = xcalloc(names->count + 1, sizeof *tags);
    for (size_t i = 0; i < names->count; i++)
        for (size_t w = 0; w < config->watch_count; w++)
            if (strcmp(config->watches[w].name, names->items[i]) == 0)
                tags[i] = policy_watch_tag(config, &config->watches[w]);
    return tags;
}

static enum result_mode mode_of(const struct rule *rule, struct tool_traits tool)
{
    if (rule->normalize == NORMALIZE_OFF)
        return RESULT_PASSTHROUGH;
    if (rule->normalize == NORMALIZE_WRAP)
        return RESULT_WRAPPED;
    bool is_auto = rule->normalize == NORMALIZE_AUTO;
    if (tool.is_app && (is_auto || !rule->normalize_is_specific))
        return tool.is_app_only ? RESULT_PASSTHROUGH : RESULT_PASSTHROUGH_IN_BUDGET;
    return is_auto && (tool.typed || tool_returns_exact_text(tool)) ? RESULT_PASSTHROUGH_IN_BUDGET
                                                                    : RESULT_ENVELOPE;
}

/* Whether its results can be cut, cached or suspect without a caller's asking for that. */
static bool may_get_note(const struct policy *policy)
{
    const struct config *config = policy->settings->config;
    const struct rule *rule = &policy->rule;
    bool may_be_suspect = rule->no_cache_match.count > 0 || config->upstream.suspect_log.count > 0;
    for (size_t i = 0; i < config->watch_count; i++)
        may_be_suspect |= config->watches[i].health;
    return may_be_suspect ||
           (policy->mode == RESULT_PASSTHROUGH_IN_BUDGET &&
            ((rule->ttl_ms > 0 && !config->cache.off) || policy_least_budget(policy) > 0));
}

uint64_t policy_least_budget(const struct policy *policy)
{
    const struct config *config = policy->settings->config;
    uint64_t least = policy->rule.max_tokens;
    for (size_t i = 0; i < config->client_count; i++)
        if (config->clients[i].max_tokens > 0 &&
            (least == 0 || config->clients[i].max_tokens < least))
            least = config->clients[i].max_tokens;
    return least;
}

/* Applies what the tool's definition says of its results. */
static void fit_tool(struct policy *policy, const struct tool_facts *facts)
{
    policy->output_schema = facts->output_schema;
    policy->has_own_refresh = facts->has_own_refresh;
    policy->normalize.tool = facts->traits;
    policy->mode = mode_of(&policy->rule, facts->traits);
    policy->normalize.verbatim = policy->mode == RESULT_PASSTHROUGH_IN_BUDGET;
    policy->has_object_schema = js_is(js_get(policy->output_schema, "type"), "object");
    policy->takes_note = (policy_is_passthrough(policy) && may_get_note(policy) &&
                          conform_write_schema(&policy->noted_schema, policy->output_schema)) ||
                         conform_allows_note(policy->output_schema);

    /* Its hits could pass for fresh answers, so only the operator's word makes it cached. */
    if (policy->mode == RESULT_PASSTHROUGH_IN_BUDGET && policy->output_schema.n > 0 &&
        !policy->takes_note && !policy->rule.is_by_config)
        policy->rule.ttl_ms = 0;
}

static struct policy *allocate(struct settings *settings, struct span name, struct stats *stats)
{
    struct policy *policy = xmalloc(sizeof *policy);
    *policy = (struct policy){1, span_dup(name), .settings = settings_ref(settings), stats};
    policy->upstream_tag = KEY_OF(SPAN("upstream tag"), config_identity(settings->config));
    return policy;
}

struct policy *policy_new(struct settings *settings, struct span name, struct blob *definition,
                          const struct tool_facts *facts, bool server_writes, struct stats *stats)
{
    const struct config *config = settings->config;
    struct policy *policy = allocate(settings, name, stats);
    rule_resolve_with(&policy->rule, config, policy->name, facts->hints, facts->name);
    settings_compile_rules(&policy->normalize, settings, &policy->rule, server_writes);
    policy->definition = blob_ref(definition);
    fit_tool(policy, facts);
    policy->salt = salt_of(config, name, &policy->rule, policy->mode);
    policy->write_tag = policy_write_tag(config, policy->name);
    policy->watch_tags = watch_tags_of(config, &policy->rule.invalidate_on);
    if (policy->rule.final_if != NULL) { /* so that another condition spares none of them */
        struct key condition = KEY_OF(span_of(policy->rule.final_if));
        memcpy(&policy->final_generation, condition.bytes, sizeof policy->final_generation);
    }
    return policy;
}

/* Of [endpoint *], only the timeout and what goes into the key apply. Each result states its own
 * lifetime. */
struct policy *policy_new_for_method(struct settings *settings, const struct method *method,
                                     struct stats *stats)
{
    const struct config *config = settings->config;
    struct policy *policy = allocate(settings, SPAN(""), stats);
    struct rule any;
    rule_resolve(&any, config, "", HINT_UNLISTED);
    policy->method = method;
    policy->rule.timeout_ms = method->is_endless ? UINT64_MAX : any.timeout_ms;
    if (method->invalidated_by != NULL && !config->cache.off)
        policy->rule.ttl_ms = METHOD_TTL_MAX_MS;
    policy->write_tag =
        KEY_OF(SPAN("list mark"), config_identity(config), span_of(method->invalidated_by));
    policy->rule.scope = any.scope;
    policy->rule.shares_state = any.shares_state;
    policy->rule.key_meta = any.key_meta;
    any.key_meta = (struct strings){0};
    rule_free(&any);
    return policy;
}

struct policy *policy_ref(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_unref(struct policy *policy)
{
    if (policy == NULL || --policy->references > 0)
        return;
    settings_free_rules(&policy->normalize);
    rule_free(&policy->rule);
    settings_unref(policy->settings);
    free(policy->watch_tags);
    blob_unref(policy->definition);
    buf_free(&policy->noted_schema);
    free(policy->name);
    free(policy);
}

struct lifetimes policy_lifetimes(const struct policy *policy,
                                  const struct cached_response *response)
{
    const struct rule *rule = &policy->rule;
    int code = response->answer.code;
    if (policy->method != NULL)
        return (struct lifetimes){.ttl_ms = response->ttl_ms};
    if (code == 0 && rule->ttl_ms > 0)
        return (struct lifetimes){rule->ttl_ms, rule->stale_while_revalidate_ms,
                                  rule->stale_if_error_ms};
    return (struct lifetimes){.ttl_ms = code == 404 ? rule->not_found_ttl_ms : 0};
}

struct generations policy_generations(const struct policy *policy, struct store *store)
{
    store_read_begin(store);
    struct generations generations = {
        .writes = store_generation(store, &policy->write_tag, 1) +
                  store_generation_gain(store, &policy->upstream_tag),
        .watches = store_generation(store, policy->watch_tags, policy->rule.invalidate_on.count),
    };
    if (policy->is_unlisted) {
        struct key shared = policy_write_tag(policy->settings->config, "");
        generations.writes += store_generation(store, &shared, 1);
    }
    store_read_end(store);
    return generations;
}

void policy_list_tags(const struct policy *policy, struct buf *tags)
{
    buf_add(tags, key_span(&policy->write_tag));
    buf_add(tags, key_span(&policy->upstream_tag));
    if (policy->is_unlisted) {
        struct key shared = policy_write_tag(policy->settings->config, "");
        buf_add(tags, key_span(&shared));
    }
    buf_add_bytes(tags, policy->watch_tags, policy->rule.invalidate_on.count * sizeof(struct key));
}
