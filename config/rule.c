#include "config/rule.h"

#include <fnmatch.h>

#include "config/keys.h"
#include "config/tool_name.h"

/* How specifically a section names an endpoint. Between these two, a glob ranks by its length. */
#define RANK_NONE 0
#define RANK_ANY 1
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
    if (key->type->storage == HOLDS_TEXT)
        return sizeof(char *);
    return key->type->storage == HOLDS_SWITCH ? sizeof(bool) : sizeof(unsigned);
}

/* Merges one key from the sections of at least `min_rank`. Returns the match that won. */
static struct match merge_key(struct rule *rule, const struct config_key *key,
                              const struct config *config, const struct match *matches,
                              size_t min_rank)
{
    struct match winner = {RANK_NONE, NULL};
    for (size_t i = 0; i < config->section_count; i++) {
        const struct section *section = &config->sections[i];
        if (!section->given[key_index(key)] || matches[i].rank < min_rank)
            continue;
        if (key->flags & KEY_REPEATS) {
            append_unique(key_field(key, rule), key_field(key, &section->rule));
        } else {
            memcpy(key_field(key, rule), key_field(key, &section->rule), field_size(key));
            min_rank = matches[i].rank;
            winner = matches[i];
        }
    }
    return winner;
}

static bool is_watched(const struct config *config, const char *endpoint)
{
    for (size_t i = 0; i < config->watch_count; i++)
        if (strcmp(config->watches[i].endpoint, endpoint) == 0)
            return true;
    return false;
}

static void take_for(struct rule *rule, bool is_write, const char *reason)
{
    rule->is_write = is_write;
    rule->reason = reason;
}

/* The operator's word comes first, then the server's, and only then a guess. */
static void classify(struct rule *rule, const struct config *config, const char *endpoint,
                     unsigned hints, bool has_own_ttl)
{
    enum name_meaning meaning = tool_name_meaning(endpoint);
    rule->is_by_config = rule->writes != WRITES_AUTO || has_own_ttl || is_watched(config, endpoint);
    if (rule->writes != WRITES_AUTO)
        take_for(rule, rule->writes == WRITES_ON,
                 rule->writes == WRITES_ON ? "it has writes = on" : "it has writes = off");
    else if (has_own_ttl)
        take_for(rule, false, "it has a ttl under its own name");
    else if (is_watched(config, endpoint))
        take_for(rule, false, "a watch polls it");
    else if (hints == HINT_READ_ONLY || (hints & HINT_WRITES))
        take_for(rule, hints & HINT_WRITES, "its annotations say so");
    else if (meaning != NAME_READS)
        take_for(rule, true,
                 meaning == NAME_WRITES ? "its name says so" : "its name leaves it open");
    else if (rule->invalidates.count > 0)
        take_for(rule, true, "it has `invalidates`");
    else
        take_for(rule, false, "nothing in its name suggests a change");
}

static void merge_lifetimes(struct rule *rule, const struct config *config,
                            const struct match *matches, bool may_write, bool is_known_read)
{
    const struct config_key *ttl = key_find(SPAN("ttl")), *read_ttl = key_find(SPAN("read_ttl"));
    struct match winner = merge_key(rule, ttl, config, matches, may_write ? RANK_EXACT : RANK_ANY);
    struct match reads = merge_key(rule, read_ttl, config, matches, RANK_ANY);
    rule->ttl_from_star = span_is(span_of(winner.name), "*");
    if (is_known_read && reads.rank != RANK_NONE && reads.rank >= winner.rank) {
        rule->ttl_ms = rule->read_ttl_ms;
        rule->ttl_from_star = false;
    }
    rule->read_ttl_ms = 0; /* it has become the ttl, or does not apply */

    /* A tool that may write takes the others from globs only if its exact name has a ttl. */
    for (EACH_KEY(key))
        if (key->section == IN_ENDPOINT && (key->flags & KEY_LIFETIME) && key != ttl)
            merge_key(rule, key, config, matches,
                      may_write && rule->ttl_ms == 0 ? RANK_EXACT : RANK_ANY);
}

/* Whether the key's value comes from a section other than [endpoint *]. It must own no memory. */
static bool is_specific(struct span key, const struct config *config, const struct match *matches)
{
    struct rule unused = {0};
    struct match match = merge_key(&unused, key_find(key), config, matches, RANK_ANY);
    return match.name != NULL && strcmp(match.name, "*") != 0;
}

void rule_resolve(struct rule *rule, const struct config *config, const char *endpoint,
                  unsigned hints)
{
    *rule = (struct rule){0};
    section_set_defaults(IN_ENDPOINT, rule);
    struct match *matches = xcalloc(config->section_count, sizeof *matches);
    for (size_t i = 0; i < config->section_count; i++)
        matches[i] = best_match(&config->sections[i], endpoint);
    for (EACH_KEY(key))
        if (key->section == IN_ENDPOINT && !(key->flags & KEY_LIFETIME))
            merge_key(rule, key, config, matches, RANK_ANY);
    if (rule->scope == SCOPE_AUTO)
        rule->scope =
            config->upstream.processes == PROCESSES_PER_SESSION ? SCOPE_SESSION : SCOPE_SHARED;

    struct rule own = {.format = OUTPUT_JSON};
    merge_key(&own, key_find(SPAN("format")), config, matches, RANK_ANY);
    rule->rest_format = own.format;
    rule->normalize_is_specific = is_specific(SPAN("normalize"), config, matches);
    rule->max_tokens_is_specific = is_specific(SPAN("max_tokens"), config, matches);
    merge_key(&own, key_find(SPAN("ttl")), config, matches, RANK_EXACT);
    classify(rule, config, endpoint, hints, own.ttl_ms > 0);
    bool is_known_read = !rule->is_write && (rule->writes == WRITES_OFF || hints == HINT_READ_ONLY);
    if (!config->cache.off)
        merge_lifetimes(rule, config, matches,
                        rule->is_write || ((hints & HINT_UNLISTED) && !is_known_read),
                        is_known_read);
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
    struct rule defaults = {.scope = SCOPE_SHARED};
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

bool rule_has_ttl_key(const struct config *config, const char *endpoint)
{
    size_t ttl = key_index(key_find(SPAN("ttl")));
    for (size_t i = 0; i < config->section_count; i++)
        if (config->sections[i].given[ttl] &&
            best_match(&config->sections[i], endpoint).rank != RANK_NONE)
            return true;
    return false;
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
    for (size_t i = 0; i < config->client_count; i++)
        if (config->clients[i].max_tokens > 0)
            return true;
    for (size_t i = 0; i < config->section_count; i++)
        if (config->sections[i].rule.max_tokens > 0 || config->sections[i].rule.query != NULL)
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
