/* From the lines of a file to the fields of a configuration. */
#include "config/environment.h"
#include "config/ini.h"
#include "config/loader.h"
#include "config/suggest.h"

struct reader {
    struct loader *loader;
    struct ini ini;
    unsigned section_line; /* 0 before the first section */
    enum section_kind kind;
    void *holder; /* of the section's fields; NULL after a bad header, whose keys are skipped */
};

static bool expand(struct reader *r, struct buf *out, struct span text, struct buf *why)
{
    struct strings *names = r->kind == IN_SERVER ? &r->loader->server_variables : NULL;
    return environment_expand(out, text, r->loader->environment, names, why);
}

static bool accept_syntax(const char *problem, struct buf *why)
{
    buf_add(why, span_of(problem));
    return problem == NULL;
}

/* Splits before it expands, so that a variable's blanks and quotes stay within one argument. */
static bool split_command(struct reader *r, struct strings *items, struct buf *why)
{
    bool good = accept_syntax(ini_words(items, r->ini.value, false), why);
    for (size_t i = 0; good && i < items->count; i++) {
        struct buf word = {0};
        good = expand(r, &word, span_of(items->items[i]), why);
        free(items->items[i]);
        items->items[i] = buf_take(&word);
    }
    return good;
}

/* The items that the line's value stands for. */
static bool split_value(struct reader *r, enum value_syntax syntax, struct strings *items,
                        struct buf *why)
{
    if (syntax == SYNTAX_COMMAND)
        return split_command(r, items, why);
    struct span written = r->ini.value;
    if (syntax == SYNTAX_PLAIN && !accept_syntax(ini_plain(&written), why))
        return false;
    struct buf text = {0};
    bool good = expand(r, &text, written, why);
    if (good && syntax == SYNTAX_NAMES)
        good = accept_syntax(ini_words(items, buf_span(&text), true), why);
    else if (good)
        strings_add(items, buf_take(&text));
    buf_free(&text);
    return good;
}

static void remember(struct reader *r, const struct config_key *key)
{
    struct loader *loader = r->loader;
    const struct strings *list = key_field(key, r->holder);
    loader->mentions =
        xrealloc(loader->mentions, (loader->mention_count + 1) * sizeof *loader->mentions);
    loader->mentions[loader->mention_count++] = (struct mention){
        key, list->items[list->count - 1], loader->config->section_count - 1, r->ini.line};
}

static void read_value(struct reader *r, const struct config_key *key)
{
    struct strings items = {0};
    struct buf why = {0};
    bool good = split_value(r, key->type->syntax, &items, &why);
    if (good && (items.count == 0 || items.items[0][0] == '\0'))
        good = accept_syntax(VALUE_IS_EMPTY, &why);
    for (size_t i = 0; good && i < items.count; i++) {
        good = loader_store(r->loader, key, r->holder, span_of(items.items[i]), &why);
        if (good && (key->flags & KEY_REPEATS))
            remember(r, key);
    }
    if (!good)
        loader_refuse(r->loader, r->ini.line, key->name, key, r->ini.value, buf_span(&why));
    buf_free(&why);
    strings_free(&items);
}

static void refuse_unknown_key(struct reader *r)
{
    struct suggestion suggestion = {.typed = r->ini.name};
    for (EACH_KEY(key))
        if (key->section == r->kind)
            suggestion_offer(&suggestion, key->name);
    struct buf advice = {0};
    suggestion_finish(&suggestion, &advice);
    loader_fail(r->loader, r->ini.line, "unknown key \"%.*s\" in [%s] (%s)", SPAN_ARG(r->ini.name),
                section_names[r->kind], buf_string(&advice));
    buf_free(&advice);
}

static void read_pair(struct reader *r)
{
    struct loader *loader = r->loader;
    unsigned line = r->ini.line;
    const struct config_key *key = key_find(r->ini.name);
    if (r->section_line > 0 && r->holder == NULL)
        return;
    if (key != NULL && (r->holder == NULL || key->section != r->kind)) {
        loader_fail(loader, line, "%s: this key belongs in the section [%s%s]", key->name,
                    section_names[key->section], key->section >= IN_WATCH ? " NAME" : "");
    } else if (r->holder == NULL) {
        loader_fail(loader, line, "unknown key \"%.*s\" before any section (start with [server])",
                    SPAN_ARG(r->ini.name));
    } else if (key == NULL) {
        refuse_unknown_key(r);
    } else if (loader->lines[key - config_keys] > 0 && !(key->flags & KEY_REPEATS)) {
        loader_fail(loader, line, "%s: already set on line %u (keep one of the two)", key->name,
                    loader->lines[key - config_keys]);
    } else {
        loader->lines[key - config_keys] = line;
        if (r->kind == IN_ENDPOINT)
            CONTAINER_OF(r->holder, struct section, rule)->given |= key_bit(key);
        read_value(r, key);
    }
}

static void close_section(struct reader *r)
{
    if (r->holder != NULL && r->kind == IN_WATCH && loader_line(r->loader, "endpoint") == 0)
        loader_fail(r->loader, r->section_line,
                    "[watch %s] has no endpoint to poll (add \"endpoint = TOOL\")",
                    ((struct watch_config *)r->holder)->name);
    for (EACH_KEY(key))
        if (key->section >= IN_WATCH)
            r->loader->lines[key - config_keys] = 0;
    r->holder = NULL;
    r->section_line = r->ini.line;
}

static const char *open_watch(struct reader *r, const struct strings *names)
{
    struct config *config = r->loader->config;
    if (names->count != 1)
        return "takes one name, as in [watch tip]";
    for (size_t i = 0; i < config->watch_count; i++)
        if (strcmp(config->watches[i].name, names->items[0]) == 0)
            return "repeats the name of an earlier watch (give it another)";
    config->watches =
        xrealloc(config->watches, (config->watch_count + 1) * sizeof *config->watches);
    struct watch_config *watch = &config->watches[config->watch_count++];
    *watch = (struct watch_config){.name = xstrdup(names->items[0])};
    section_preset(IN_WATCH, watch);
    r->holder = watch;
    return NULL;
}

/* Sets the holder, and may take over the names. NULL, or a problem. */
static const char *open_holder(struct reader *r, struct strings *names)
{
    if (strings_contain(names, ""))
        return "has an empty name";
    if (r->kind == IN_WATCH)
        return open_watch(r, names);
    if (r->kind == IN_ENDPOINT) {
        if (names->count == 0)
            return "needs names or globs, as in [endpoint get_*] or [endpoint *]";
        r->holder = &loader_add_section(r->loader, *names, r->ini.line)->rule;
        *names = (struct strings){0};
        return NULL;
    }
    if (names->count > 0)
        return "takes no name (only [watch] and [endpoint] do)";
    r->holder = r->loader->config;
    return NULL;
}

static bool find_kind(struct reader *r)
{
    for (r->kind = IN_SERVER; r->kind <= IN_ENDPOINT; r->kind++)
        if (span_is_nocase(r->ini.name, section_names[r->kind]))
            return true;
    struct suggestion suggestion = {.typed = r->ini.name};
    for (size_t i = 0; i < SECTION_KINDS; i++)
        suggestion_offer(&suggestion, section_names[i]);
    struct buf advice = {0};
    suggestion_finish(&suggestion, &advice);
    loader_fail(r->loader, r->ini.line, "unknown section [%.*s] (%s)", SPAN_ARG(r->ini.name),
                buf_string(&advice));
    buf_free(&advice);
    return false;
}

static void open_section(struct reader *r)
{
    if (!find_kind(r))
        return;
    struct strings names = {0};
    struct buf why = {0};
    if (!split_value(r, SYNTAX_NAMES, &names, &why) || !accept_syntax(open_holder(r, &names), &why))
        loader_fail(r->loader, r->ini.line, "[%s] %s", section_names[r->kind], buf_string(&why));
    buf_free(&why);
    strings_free(&names);
}

void loader_read(struct loader *loader, struct span text)
{
    const char *problem = ini_encoding_problem(text);
    if (problem != NULL) {
        loader_fail(loader, 1, "%s", problem);
        return;
    }
    struct reader r = {.loader = loader, .ini.rest = text};
    while (ini_next(&r.ini)) {
        if (r.ini.kind == INI_SECTION || r.ini.kind == INI_BAD_SECTION)
            close_section(&r);
        if (r.ini.kind == INI_SECTION)
            open_section(&r);
        else if (r.ini.kind == INI_PAIR)
            read_pair(&r);
        else
            loader_fail(loader, r.ini.line, "%s", r.ini.problem);
    }
    close_section(&r);
}
