#include "proxy/core/policy/settings.h"

#include <assert.h>
#include <unistd.h>

#include "base/key.h"
#include "config/file.h"
#include "config/keys.h"
#include "query/query.h"
#include "json/json.h"

enum { VOCABULARY_MAX = 64 * 1024 * 1024 }; /* o200k_base takes 3.6 MB */

static bool check_pattern(const char *value, struct buf *why)
{
    struct patterns patterns = {0};
    bool compiles = patterns_add(&patterns, value, why);
    patterns_free(&patterns);
    return compiles;
}

static bool check_query(const char *value, struct buf *why)
{
    return query_check(span_of(value), why);
}

static bool check_model_type(const char *value, struct buf *why)
{
    enum model model;
    return model_find(span_of(value), &model, why);
}

static bool check_json_object(const char *value, struct buf *why)
{
    struct js_scan scan = js_parse(span_of(value), JS_STRICT, NULL);
    struct buf canonical = {0}, duplicate = {0};
    size_t before = why->n;
    if (scan.error == JS_TOO_DEEP)
        buf_printf(why, "it nests more than %d levels deep", JS_DEPTH_MAX);
    else if (scan.error != JS_OK)
        buf_printf(why, "bad syntax at byte %zu (try {\"name\": \"value\"})", scan.stop + 1);
    else if (js_type(scan.value) != JS_OBJECT)
        buf_add_string(why, "it needs braces (try {\"name\": \"value\"})");
    else if (!js_canonical(&canonical, scan.value, NULL, 0, &duplicate))
        buf_printf(why, "it has the member %s twice", buf_string(&duplicate));
    buf_free(&canonical);
    buf_free(&duplicate);
    return why->n == before;
}

static bool load_vocabulary(struct settings *settings, enum encoding encoding, const char *key,
                            const char *path, unsigned line, struct buf *errors)
{
    if (path == NULL)
        return true;
    struct vocabulary **vocabulary = &settings->counter.vocabularies[encoding];
    struct buf file = {0}, why = {0};
    int error = file_read(&file, path, VOCABULARY_MAX);
    if (error == 0)
        *vocabulary = vocabulary_new(encoding, buf_span(&file), &why);
    if (*vocabulary == NULL)
        buf_printf(errors, "%s:%u: %s: %s: %s\n", settings->config->file, line, key, path,
                   error != 0 ? strerror(error) : buf_string(&why));
    buf_free(&file);
    buf_free(&why);
    return *vocabulary != NULL;
}

static bool load_counter(struct settings *settings, struct buf *errors)
{
    const struct tokens_config *tokens = &settings->config->tokens;
    bool good = model_find(span_of(tokens->model_type), &settings->counter.model, errors);
    good &= load_vocabulary(settings, ENCODING_CL100K, "cl100k_file", tokens->cl100k_file,
                            tokens->cl100k_line, errors);
    good &= load_vocabulary(settings, ENCODING_O200K, "o200k_file", tokens->o200k_file,
                            tokens->o200k_line, errors);
    return good;
}

/* A final_if is a query in which each watch is a variable. */
static bool check_conditions(const struct config *config, struct buf *errors)
{
    struct buf variables = {0};
    size_t before = errors->n, key = key_index(key_find(SPAN("final_if")));
    buf_add_char(&variables, '{');
    for (size_t i = 0; i < config->watch_count; i++) {
        js_comma(&variables);
        js_quote(&variables, span_of(config->watches[i].name));
        buf_add_string(&variables, ":null");
    }
    buf_add_char(&variables, '}');
    for (size_t i = 0; i < config->section_count; i++) {
        const struct section *section = &config->sections[i];
        struct query_error error = {0};
        if (section->rule.final_if != NULL)
            query_free(
                query_new_with(span_of(section->rule.final_if), buf_span(&variables), &error));
        if (error.kind == QUERY_OK)
            continue;
        buf_printf(errors, "%s:%u: final_if: is not a query: ", config->file, section->given[key]);
        query_error_describe(errors, &error);
        buf_add_string(errors, error.kind == QUERY_UNDEFINED_VARIABLE
                                   ? " ($NAME is the value of a section [watch NAME])\n"
                                   : "\n");
    }
    buf_free(&variables);
    return errors->n == before;
}

/* Each pattern is compiled once, however many tools a glob gives it to. Loading has checked it. */
static void compile_patterns(struct settings *settings, const struct strings *sources)
{
    for (size_t i = 0; i < sources->count; i++) {
        if (strings_contain(&settings->pattern_sources, sources->items[i]))
            continue;
        struct buf why = {0};
        strings_add(&settings->pattern_sources, xstrdup(sources->items[i]));
        patterns_add(&settings->patterns, sources->items[i], &why);
        assert(why.n == 0);
    }
}

struct settings *settings_load(const struct config_flags *flags, struct buf *errors)
{
    static const struct config_checks checks = {check_pattern, check_model_type, check_json_object,
                                                check_query};
    struct config *config = config_load(flags, environ, &checks, errors);
    if (config == NULL)
        return NULL;
    struct settings *settings = xmalloc(sizeof *settings);
    *settings = (struct settings){.references = 1, .config = config};
    for (size_t i = 0; i < config->section_count; i++) {
        compile_patterns(settings, &config->sections[i].rule.error_match);
        compile_patterns(settings, &config->sections[i].rule.no_cache_match);
    }
    if (check_conditions(config, errors) && load_counter(settings, errors))
        return settings;
    settings_unref(settings);
    return NULL;
}

struct settings *settings_for_account(struct settings *settings, struct span identity,
                                      struct span account)
{
    struct settings *copy = memcpy(xmalloc(sizeof *copy), settings, sizeof *copy);
    copy->references = 1;
    copy->base = settings_ref(settings->base != NULL ? settings->base : settings);
    copy->config = memcpy(xmalloc(sizeof *copy->config), settings->config, sizeof *copy->config);
    struct key with_account = KEY_OF(identity, account);
    memcpy(copy->config->cache.identity, account.n > 0 ? key_span(&with_account).p : identity.p,
           sizeof copy->config->cache.identity);
    return copy;
}

struct settings *settings_ref(struct settings *settings)
{
    settings->references++;
    return settings;
}

void settings_unref(struct settings *settings)
{
    if (settings == NULL || --settings->references > 0)
        return;
    if (settings->base != NULL) {
        struct settings *base = settings->base;
        free(settings->config);
        free(settings);
        settings = base;
        if (--settings->references > 0)
            return;
    }
    for (size_t i = 0; i < ENCODING_COUNT; i++)
        if (settings->counter.vocabularies[i] != NULL)
            vocabulary_free(settings->counter.vocabularies[i]);
    patterns_free(&settings->patterns);
    strings_free(&settings->pattern_sources);
    config_free(settings->config);
    free(settings);
}

/* The patterns with these sources. The caller owns the array, and the settings what is in it. */
static struct patterns find_patterns(const struct settings *settings, const struct strings *sources)
{
    struct patterns found = {0};
    if (sources->count > 0)
        found.items = xcalloc(sources->count, sizeof(struct regex *));
    for (size_t i = 0; i < settings->patterns.count && found.count < sources->count; i++)
        if (strings_contain(sources, settings->pattern_sources.items[i]))
            found.items[found.count++] = settings->patterns.items[i];
    assert(found.count == sources->count);
    return found;
}

void settings_compile_rules(struct normalize_rules *out, const struct settings *settings,
                            const struct rule *rule, bool server_writes)
{
    enum text_keeping keep = server_writes ? KEEP_ALL_TEXT : KEEP_DOCUMENTS;
    *out = (struct normalize_rules){
        .keep = rule->normalize == NORMALIZE_AUTO ? keep : KEEP_NOTHING,
        .wrap = rule->normalize == NORMALIZE_WRAP,
        .detect_errors = rule->detect_errors,
        .error_match = find_patterns(settings, &rule->error_match),
        .no_cache_match = find_patterns(settings, &rule->no_cache_match),
    };
}

void settings_free_rules(struct normalize_rules *rules)
{
    free(rules->error_match.items);
    free(rules->no_cache_match.items);
}
