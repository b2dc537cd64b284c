#include "config/rule.h"

#include <fnmatch.h>

#include "config/keys.h"

/* How specifically a section names an endpoint. Between these two, a glob ranks by its length. */
#define RANK_NONE 0
#define RANK_EXACT SIZE_MAX

bool rule_name_is_glob(const char *name)
{
    return strpbrk(name, GLOB_CHARACTERS) != NULL;
}

bool rule_name_matches(const char *name_or_glob, const char *endpoint)
{
    return strcmp(name_or_glob, endpoint) == 0 ||
           (rule_name_is_glob(name_or_glob) && fnmatch(name_or_glob, endpoint, FNM_NOESCAPE) == 0);
}

/* The name in the header that matches the endpoint most specifically. */
struct match {
    size_t rank;
    const char *name;
};

static struct match best_match(const struct section *section, const char *endpoint)
{
    struct match best = {RANK_NONE, NULL};
    for (size_t i = 0; i < section->names.count; i++) {
        const char *name = section->names.items[i];
        size_t rank = rule_name_is_glob(name) ? strlen(name) : RANK_EXACT;
        if (rank > best.rank && rule_name_matches(name, endpoint))
            best = (struct match){rank, name};
    }
    return best;
}

static void append_unique(struct strings *sum, const struct strings *more)
{
    for (size_t i = 0; i < more->count; i++)
        if (!strings_contain(sum, more->items[i]))
            strings_add(sum, more->items[i]);
}

static size_t field_size(const struct config_key *key)
{
    if (key->type->storage == HOLDS_NUMBER)
        return sizeof(uint64_t);
    return key->type->storage == HOLDS_SWITCH ? sizeof(bool) : sizeof(unsigned);
}

/* Merges one key from the sections of at least `min_rank`. Returns the name that won, or NULL. */
static const char *merge_key(struct rule *rule, const struct config_key *key,
                             const struct config *config, const struct match *matches,
                             size_t min_rank)
{
    const char *winner = NULL;
    for (size_t i = 0; i < config->section_count; i++) {
        const struct section *section = &config->sections[i];
        if (!section->given[key_index(key)] || matches[i].rank < min_rank)
            continue;
        if (key->flags & KEY_REPEATS) {
            append_unique(key_field(key, rule), key_field(key, &section->rule));
        } else {
            memcpy(key_field(key, rule), key_field(key, &section->rule), field_size(key));
            min_rank = matches[i].rank;
            winner = matches[i].name;
        }
    }
    return winner;
}

void rule_resolve(struct rule *rule, const struct config *config, const char *endpoint, bool writes)
{
    *rule = (struct rule){0};
    section_set_defaults(IN_ENDPOINT, rule);
    struct match *matches = xcalloc(config->section_count, sizeof *matches);
    for (size_t i = 0; i < config->section_count; i++)
        matches[i] = best_match(&config->sections[i], endpoint);

    for (EACH_KEY(key)) {
        bool lifetime = key->flags & KEY_LIFETIME;
        if (key->section != IN_ENDPOINT || (lifetime && config->cache.off))
            continue;
        /* A tool that writes takes lifetimes from globs only if its exact name has a ttl. */
        size_t min_rank = lifetime && writes && rule->ttl_ms == 0 ? RANK_EXACT : RANK_NONE + 1;
        const char *winner = merge_key(rule, key, config, matches, min_rank);
        if (key_field(key, rule) == &rule->ttl_ms)
            rule->ttl_from_star = span_is(span_of(winner), "*");
    }
    free(matches);
}

void rule_free(struct rule *rule)
{
    for (EACH_KEY(key))
        if (key->section == IN_ENDPOINT && key->type->storage == HOLDS_LIST)
            free(((struct strings *)key_field(key, rule))->items);
    *rule = (struct rule){0};
}

void rule_describe(struct buf *out, const struct rule *rule)
{
    struct rule defaults = {0};
    section_set_defaults(IN_ENDPOINT, &defaults);
    const char *separator = "";
    for (EACH_KEY(key)) {
        if (key->section != IN_ENDPOINT ||
            setting_equal(key->type, key_field(key, rule), key_field(key, &defaults)))
            continue;
        buf_printf(out, "%s%s ", separator, key->name);
        setting_write(out, key->type, key_field(key, rule));
        separator = ", ";
    }
}

const char *rule_endpoint_at(const struct config *config, struct span path)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct section *section = &config->sections[i];
        for (size_t j = 0; j < section->rule.path.count; j++)
            if (span_is(path, section->rule.path.items[j]))
                return section->names.items[0];
    }
    return NULL;
}

bool rule_any_budget(const struct config *config)
{
    for (size_t i = 0; i < config->section_count; i++)
        if (config->sections[i].rule.max_tokens > 0)
            return true;
    return false;
}

void rule_each_name(const struct config *config,
                    void (*visit)(void *context, const char *name, unsigned line), void *context)
{
    for (size_t i = 0; i < config->section_count; i++) {
        const struct section *section = &config->sections[i];
        for (size_t j = 0; j < section->names.count; j++)
            visit(context, section->names.items[j], section->line);
    }
}
