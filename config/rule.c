#include "config/rule.h"

#include <fnmatch.h>

#include "config/keys.h"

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

/* `*`, or any other glob that names nothing in particular. */
static bool is_catch_all(const char *name)
{
    return strchr(name, '*') != NULL && name[strspn(name, "*?")] == '\0';
}

static bool is_specific(struct match match)
{
    return match.name != NULL && !is_catch_all(match.name);
}

/* The section that gives a key its value. The key must own no memory. */
static struct match source_of(const char *key, const struct config *config,
                              const struct match *matches)
{
    struct rule unused = {0};
    return merge_key(&unused, key_find(span_of(key)), config, matches, RANK_ANY);
}

/* Classifying */

struct finding {
    enum tool_effect effect;
    const char *reason;
};

#define FOUND(effect, reason) ((struct finding){EFFECT_##effect, reason})

/* The annotations and the name must not disagree, and one of them must say that the tool reads. */
static struct finding judge_tool(struct tool_name name, unsigned hints)
{
    bool is_declared = hints == HINT_READ_ONLY;
    if (hints & HINT_WRITES)
        return FOUND(WRITES, "its annotations say so");
    if (name.meaning == NAME_WAITS)
        return FOUND(WAITS, "its name says that it waits, and a wait is for a change");
    if (name.meaning == NAME_WRITES && is_declared)
        return FOUND(UNKNOWN, "its name suggests a change, though it declares none");
    if (name.meaning == NAME_WRITES)
        return FOUND(WRITES, "its name says so");
    if (name.meaning == NAME_OPEN && !is_declared)
        return FOUND(UNKNOWN, "its name leaves it open");
    if (name.meaning == NAME_SILENT && !is_declared)
        return FOUND(UNKNOWN, "neither its name nor an annotation says that it reads");
    if (name.is_volatile)
        return FOUND(VOLATILE, is_declared
                                   ? "its annotations say so, but its answer changes by itself"
                                   : "its name says so, but its answer changes by itself");
    return FOUND(READS, is_declared ? "its annotations say so" : "its name says so");
}

/* The operator's word comes first, and only then the server's and the name's. */
static struct finding classify(struct rule *rule, const struct config *config,
                               const struct match *matches, const char *endpoint, unsigned hints,
                               struct tool_name name)
{
    struct rule own = {0};
    struct match ttl = merge_key(&own, key_find(SPAN("ttl")), config, matches, RANK_ANY);
    struct match read_ttl = source_of("read_ttl", config, matches);
    bool has_own_ttl = own.ttl_ms > 0 && ttl.rank == RANK_EXACT;
    rule->is_by_config = rule->writes != WRITES_AUTO || has_own_ttl || is_watched(config, endpoint);
    if (rule->writes == WRITES_ON)
        return FOUND(WRITES, "it has writes = on");
    if (rule->writes == WRITES_AUTO && has_own_ttl)
        return FOUND(READS, "it has a ttl under its own name");

    bool has_narrow_ttl = (own.ttl_ms > 0 && is_specific(ttl)) ||
                          (rule->read_ttl_ms > 0 && is_specific(read_ttl) &&
                           (hints == HINT_READ_ONLY || rule->writes == WRITES_OFF));
    if (rule->is_by_config) {
        bool is_chosen = has_narrow_ttl || is_specific(source_of("writes", config, matches));
        bool changes = name.is_volatile || name.meaning == NAME_WAITS;
        return (struct finding){changes && !is_chosen ? EFFECT_VOLATILE : EFFECT_READS,
                                rule->writes == WRITES_OFF ? "it has writes = off"
                                                           : "a watch polls it"};
    }
    struct finding finding = judge_tool(name, hints);
    if (finding.effect != EFFECT_WRITES && hints != HINT_READ_ONLY && rule->invalidates.count > 0)
        return FOUND(WRITES, "it has `invalidates`");
    bool may_write =
        finding.effect == EFFECT_WRITES || (name.meaning == NAME_OPEN && hints != HINT_READ_ONLY);
    if (has_narrow_ttl && !may_write && finding.effect != EFFECT_READS)
        return FOUND(READS, "a glob that is narrower than * gives it a ttl");
    return finding;
}

/* Lifetimes */

static void merge_lifetimes(struct rule *rule, const struct config *config,
                            const struct match *matches, unsigned hints)
{
    bool is_declared =
        rule->effect == EFFECT_READS && (rule->writes == WRITES_OFF || hints == HINT_READ_ONLY);
    bool takes_globs = is_declared || (rule->effect == EFFECT_READS && !(hints & HINT_UNLISTED));
    const struct config_key *ttl = key_find(SPAN("ttl"));
    struct match winner =
        merge_key(rule, ttl, config, matches, takes_globs ? RANK_ANY : RANK_EXACT);
    struct match reads = source_of("read_ttl", config, matches);
    rule->ttl_from_star = winner.name != NULL && !is_specific(winner);
    if (is_declared && reads.rank != RANK_NONE && reads.rank >= winner.rank) {
        rule->ttl_ms = rule->read_ttl_ms;
        rule->ttl_from_star = false;
    }
    rule->read_ttl_ms = 0; /* it has become the ttl, or does not apply */

    /* Any other tool takes the other lifetimes from globs only if its exact name has a ttl. */
    for (EACH_KEY(key))
        if (key->section == IN_ENDPOINT && (key->flags & KEY_LIFETIME) && key != ttl)
            merge_key(rule, key, config, matches,
                      takes_globs || rule->ttl_ms > 0 ? RANK_ANY : RANK_EXACT);
}

void rule_resolve(struct rule *rule, const struct config *config, const char *endpoint,
                  unsigned hints)
{
    rule_resolve_with(rule, config, endpoint, hints, tool_name_read(endpoint));
}

void rule_resolve_with(struct rule *rule, const struct config *config, const char *endpoint,
                       unsigned hints, struct tool_name name)
{
    *rule = (struct rule){0};
    section_set_defaults(IN_ENDPOINT, rule);
    struct match *matches = xcalloc(config->section_count, sizeof *matches);
    for (size_t i = 0; i < config->section_count; i++)
        matches[i] = best_match(&config->sections[i], endpoint);
    for (EACH_KEY(key))
        if (key->section == IN_ENDPOINT && !(key->flags & KEY_LIFETIME))
            merge_key(rule, key, config, matches, RANK_ANY);
    rule->shares_state = rule->scope == SCOPE_SHARED;
    if (rule->scope == SCOPE_AUTO)
        rule->scope =
            config->upstream.processes == PROCESSES_PER_SESSION ? SCOPE_SESSION : SCOPE_SHARED;

    struct rule own = {.format = OUTPUT_JSON};
    merge_key(&own, key_find(SPAN("format")), config, matches, RANK_ANY);
    rule->rest_format = own.format;
    rule->normalize_is_specific = is_specific(source_of("normalize", config, matches));
    rule->max_tokens_is_specific = is_specific(source_of("max_tokens", config, matches));

    struct finding finding = classify(rule, config, matches, endpoint, hints, name);
    rule->effect = finding.effect;
    rule->reason = finding.reason;
    rule->is_write = finding.effect != EFFECT_READS && finding.effect != EFFECT_VOLATILE;
    if (!config->cache.off)
        merge_lifetimes(rule, config, matches, hints);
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

bool rule_any_catch_all_ttl(const struct config *config)
{
    for (size_t i = 0; i < config->section_count && !config->cache.off; i++) {
        const struct section *section = &config->sections[i];
        for (size_t j = 0; j < section->names.count; j++)
            if (is_catch_all(section->names.items[j]) &&
                (section->rule.ttl_ms > 0 || section->rule.read_ttl_ms > 0))
                return true;
    }
    return false;
}

bool rule_any_ttl(const struct config *config)
{
    for (size_t i = 0; i < config->section_count && !config->cache.off; i++) {
        const struct rule *rule = &config->sections[i].rule;
        if (rule->ttl_ms > 0 || rule->read_ttl_ms > 0 || rule->not_found_ttl_ms > 0)
            return true;
    }
    return false;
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
