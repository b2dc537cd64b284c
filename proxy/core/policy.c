#include "proxy/core/policy.h"

struct key policy_write_mark(const struct config *config, const char *endpoint)
{
    return KEY_OF(SPAN("write mark"), config_identity(config), span_of(endpoint));
}

struct key policy_watch_mark(const struct config *config, const struct watch_config *watch)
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

/* Lifetimes and budgets are left out: they apply to what is already stored. */
static struct key salt_of(const struct config *config, struct span name, const struct rule *rule)
{
    struct buf settings = {0};
    buf_printf(&settings, "%d %d\n", (int)rule->normalize, (int)rule->detect_errors);
    add_list(&settings, &rule->error_match);
    add_list(&settings, &rule->no_cache_match);
    add_list(&settings, &rule->key_ignore);
    struct key salt = KEY_OF(SPAN("call"), config_identity(config), name, buf_span(&settings));
    buf_free(&settings);
    return salt;
}

static struct key *watch_marks_of(const struct config *config, const struct strings *names)
{
    struct key *marks = xcalloc(names->count + 1, sizeof *marks);
    for (size_t i = 0; i < names->count; i++)
        for (size_t w = 0; w < config->watch_count; w++)
            if (strcmp(config->watches[w].name, names->items[i]) == 0)
                marks[i] = policy_watch_mark(config, &config->watches[w]);
    return marks;
}

struct policy *policy_new(struct settings *settings, struct span name, bool writes,
                          struct stats *stats)
{
    const struct config *config = settings->config;
    struct policy *policy = xcalloc(1, sizeof *policy);
    policy->references = 1;
    policy->name = span_dup(name);
    policy->settings = settings_ref(settings);
    policy->stats = stats;
    rule_resolve(&policy->rule, config, policy->name, writes);
    settings_compile_rules(&policy->normalize, &policy->rule);
    policy->salt = salt_of(config, name, &policy->rule);
    policy->write_mark = policy_write_mark(config, policy->name);
    policy->watch_marks = watch_marks_of(config, &policy->rule.invalidate_on);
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
    free(policy->watch_marks);
    free(policy->name);
    free(policy);
}

struct lifetimes policy_lifetimes(const struct policy *policy, int code)
{
    const struct rule *rule = &policy->rule;
    if (code == 0 && rule->ttl_ms > 0)
        return (struct lifetimes){rule->ttl_ms, rule->stale_while_revalidate_ms,
                                  rule->stale_if_error_ms};
    return (struct lifetimes){.ttl_ms = code == 404 ? rule->not_found_ttl_ms : 0};
}

struct generations policy_stamps(const struct policy *policy, struct store *store)
{
    store_read_begin(store);
    struct generations generations = {
        .writes = store_generation(store, &policy->write_mark, 1),
        .watches = store_generation(store, policy->watch_marks, policy->rule.invalidate_on.count),
    };
    if (policy->is_unlisted) {
        struct key shared = policy_write_mark(policy->settings->config, "");
        generations.writes += store_generation(store, &shared, 1);
    }
    store_read_end(store);
    return generations;
}
