#include "config/parse.h"

#include "config/environment.h"
#include "config/ini.h"
#include "config/suggest.h"

struct parser {
    struct loader *loader;
    struct ini ini;
    unsigned section_line; /* 0 before the first section */
    enum section_kind kind;
    void *object; /* the struct that the section fills; NULL after a bad header, to skip its keys */
};

static bool expand(struct parser *p, struct buf *out, struct span text, struct buf *why)
{
    struct strings *names = p->kind == IN_SERVER ? &p->loader->server_variables : NULL;
    return environment_expand(out, text, p->loader->environment, names, why);
}

static bool accept_syntax(const char *problem, struct buf *why)
{
    buf_add(why, span_of(problem));
    return problem == NULL;
}

/* Splits before it expands, so that a variable's blanks and quotes stay within one argument. */
static bool split_command(struct parser *p, struct strings *items, struct buf *why)
{
    bool good = accept_syntax(ini_words(items, p->ini.value, false), why);
    for (size_t i = 0; good && i < items->count; i++) {
        struct buf word = {0};
        good = expand(p, &word, span_of(items->items[i]), why);
        free(items->items[i]);
        items->items[i] = buf_take(&word);
    }
    return good;
}

/* Splits the line's value into items, and expands the variables in them. */
static bool split_value(struct parser *p, enum value_syntax syntax, struct strings *items,
                        struct buf *why)
{
    if (syntax == SYNTAX_COMMAND)
        return split_command(p, items, why);
    struct span written = p->ini.value;
    if (syntax == SYNTAX_PLAIN && !accept_syntax(ini_unquote(&written), why))
        return false;
    struct buf text = {0};
    bool good = expand(p, &text, written, why);
    if (good && syntax == SYNTAX_NAMES)
        good = accept_syntax(ini_words(items, buf_span(&text), true), why);
    else if (good)
        strings_add(items, buf_take(&text));
    buf_free(&text);
    return good;
}

static void record_list_item(struct parser *p, const struct config_key *key)
{
    struct loader *loader = p->loader;
    const struct strings *list = key_field(key, p->object);
    loader->list_items =
        xrealloc(loader->list_items, (loader->list_item_count + 1) * sizeof *loader->list_items);
    loader->list_items[loader->list_item_count++] = (struct list_item){
        key, list->items[list->count - 1], loader->config->section_count - 1, p->ini.line};
}

static void read_value(struct parser *p, const struct config_key *key)
{
    struct strings items = {0};
    struct buf why = {0};
    bool good = split_value(p, key->type->syntax, &items, &why);
    if (good && (items.count == 0 || items.items[0][0] == '\0'))
        good = accept_syntax(VALUE_IS_EMPTY, &why);
    for (size_t i = 0; good && i < items.count; i++) {
        good = loader_store(p->loader, key, p->object, span_of(items.items[i]), &why);
        if (good && (key->flags & KEY_REPEATS))
            record_list_item(p, key);
    }
    if (!good)
        loader_refuse(p->loader, p->ini.line, key->name, key, p->ini.value, buf_span(&why));
    buf_free(&why);
    strings_free(&items);
}

static void refuse_unknown_key(struct parser *p)
{
    struct suggestion suggestion = {.typed = p->ini.name};
    for (EACH_KEY(key))
        if (key->section == p->kind)
            suggestion_offer(&suggestion, key->name);
    struct buf advice = {0};
    suggestion_finish(&suggestion, &advice);
    loader_fail(p->loader, p->ini.line, "unknown key \"%.*s\" in [%s] (%s)", SPAN_ARG(p->ini.name),
                section_names[p->kind], buf_string(&advice));
    buf_free(&advice);
}

static void read_pair(struct parser *p)
{
    struct loader *loader = p->loader;
    unsigned line = p->ini.line;
    const struct config_key *key = key_find(p->ini.name);
    if (p->section_line > 0 && p->object == NULL)
        return;
    if (key != NULL && (p->object == NULL || key->section != p->kind)) {
        loader_fail(loader, line, "%s: this key belongs in the section [%s%s]", key->name,
                    section_names[key->section], key->section >= IN_WATCH ? " NAME" : "");
    } else if (p->object == NULL) {
        loader_fail(loader, line, "unknown key \"%.*s\" before any section (start with [server])",
                    SPAN_ARG(p->ini.name));
    } else if (key == NULL) {
        refuse_unknown_key(p);
    } else if (loader->lines[key_index(key)] > 0 && !(key->flags & KEY_REPEATS)) {
        loader_fail(loader, line, "%s: already set on line %u (keep one of the two)", key->name,
                    loader->lines[key_index(key)]);
    } else {
        loader->lines[key_index(key)] = line;
        if (p->kind == IN_ENDPOINT)
            CONTAINER_OF(p->object, struct section, rule)->given[key_index(key)] = true;
        read_value(p, key);
    }
}

static void close_section(struct parser *p)
{
    if (p->object != NULL && p->kind == IN_WATCH && loader_line(p->loader, "endpoint") == 0)
        loader_fail(p->loader, p->section_line,
                    "[watch %s] has no endpoint to poll (add \"endpoint = TOOL\")",
                    ((struct watch_config *)p->object)->name);
    for (EACH_KEY(key))
        if (key->section >= IN_WATCH)
            p->loader->lines[key_index(key)] = 0;
    p->object = NULL;
    p->section_line = p->ini.line;
}

static const char *open_watch(struct parser *p, const struct strings *names)
{
    struct config *config = p->loader->config;
    if (names->count != 1)
        return "takes one name, as in [watch tip]";
    for (size_t i = 0; i < config->watch_count; i++)
        if (strcmp(config->watches[i].name, names->items[0]) == 0)
            return "repeats the name of an earlier watch (give it another)";
    config->watches =
        xrealloc(config->watches, (config->watch_count + 1) * sizeof *config->watches);
    struct watch_config *watch = &config->watches[config->watch_count++];
    *watch = (struct watch_config){.name = xstrdup(names->items[0])};
    section_set_defaults(IN_WATCH, watch);
    p->object = watch;
    return NULL;
}

/* Sets p->object, and may take ownership of the names. Returns an error message or NULL. */
static const char *open_object(struct parser *p, struct strings *names)
{
    if (strings_contain(names, ""))
        return "has an empty name";
    if (p->kind == IN_WATCH)
        return open_watch(p, names);
    if (p->kind == IN_ENDPOINT) {
        if (names->count == 0)
            return "needs names or globs, as in [endpoint get_*] or [endpoint *]";
        p->object = &loader_add_section(p->loader, *names, p->ini.line)->rule;
        *names = (struct strings){0};
        return NULL;
    }
    if (names->count > 0)
        return "takes no name (only [watch] and [endpoint] do)";
    p->object = p->loader->config;
    return NULL;
}

static bool find_kind(struct parser *p)
{
    for (p->kind = IN_SERVER; p->kind <= IN_ENDPOINT; p->kind++)
        if (span_is_nocase(p->ini.name, section_names[p->kind]))
            return true;
    struct suggestion suggestion = {.typed = p->ini.name};
    for (size_t i = 0; i < SECTION_KINDS; i++)
        suggestion_offer(&suggestion, section_names[i]);
    struct buf advice = {0};
    suggestion_finish(&suggestion, &advice);
    loader_fail(p->loader, p->ini.line, "unknown section [%.*s] (%s)", SPAN_ARG(p->ini.name),
                buf_string(&advice));
    buf_free(&advice);
    return false;
}

static void open_section(struct parser *p)
{
    if (!find_kind(p))
        return;
    struct strings names = {0};
    struct buf why = {0};
    if (!split_value(p, SYNTAX_NAMES, &names, &why) || !accept_syntax(open_object(p, &names), &why))
        loader_fail(p->loader, p->ini.line, "[%s] %s", section_names[p->kind], buf_string(&why));
    buf_free(&why);
    strings_free(&names);
}

void parse_file(struct loader *loader, struct span text)
{
    const char *problem = ini_encoding_problem(text);
    if (problem != NULL) {
        loader_fail(loader, 1, "%s", problem);
        return;
    }
    struct parser p = {.loader = loader, .ini.rest = text};
    while (ini_next(&p.ini)) {
        if (p.ini.kind == INI_SECTION || p.ini.kind == INI_BAD_SECTION)
            close_section(&p);
        if (p.ini.kind == INI_SECTION)
            open_section(&p);
        else if (p.ini.kind == INI_PAIR)
            read_pair(&p);
        else
            loader_fail(loader, p.ini.line, "%s", p.ini.problem);
    }
    close_section(&p);
}
