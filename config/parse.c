#include "config/loader.h"

#include "config/environment.h"
#include "config/expand.h"
#include "config/ini.h"
#include "config/redact.h"
#include "config/suggest.h"

struct parser {
    struct loader *loader;
    struct ini ini;
    unsigned section_line; /* 0 before the first section */
    enum section_kind kind;
    void *object; /* the struct that the section fills; NULL after a bad header, to skip its keys */
};

/* The child gets nothing that [server], [oauth] or [client] reads, nor the log what [upstream]
 * reads. */
static void record_variables(struct parser *p, const struct strings *names)
{
    struct loader *loader = p->loader;
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        if (p->kind == IN_SERVER || p->kind == IN_OAUTH || p->kind == IN_CLIENT)
            strings_add(&loader->server_variables, xstrdup(name));
        else if (p->kind == IN_UPSTREAM && !environment_is_basic(name))
            redact_add_secret(&loader->config->upstream.secrets,
                              span_of(environment_get(loader->environment, span_of(name))));
    }
}

/* In `sh -c '...'` a $NAME is meant for that shell. */
static void warn_of_unbraced_variable(struct parser *p, const struct config_key *key)
{
    struct span name = find_unbraced_variable(p->ini.value, p->loader->environment);
    bool runs_shell = key->type->syntax == SYNTAX_COMMAND && span_contains(p->ini.value, "sh -");
    if (name.n > 0 && !runs_shell)
        loader_warn(p->loader, p->ini.line,
                    "%s: $%.*s is taken as text, since there is no shell (write ${%.*s}%s)",
                    key->name, SPAN_ARG(name), SPAN_ARG(name),
                    span_is(name, "HOME") ? " or ~" : "");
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

static bool store_items(struct parser *p, const struct config_key *key, struct expansion *value)
{
    if (value->items.count == 0 || value->items.items[0][0] == '\0') {
        buf_add_string(&value->why, VALUE_IS_EMPTY);
        return false;
    }
    for (size_t i = 0; i < value->items.count; i++) {
        if (!loader_store(p->loader, key, p->object, span_of(value->items.items[i]), &value->why))
            return false;
        if (key->flags & KEY_REPEATS)
            record_list_item(p, key);
    }
    if (value->unsplit_command != NULL)
        p->loader->unsplit_command = xstrdup(value->unsplit_command);
    return true;
}

static void read_value(struct parser *p, const struct config_key *key)
{
    struct expansion value = {.environment = p->loader->environment};
    buf_add(&value.why, span_of(ini_cut_comment(&p->ini.value, key->type)));
    bool good = value.why.n == 0 && expand_value(&value, key->type->syntax, p->ini.value) &&
                store_items(p, key, &value);
    if (value.unset_variable != NULL && (key->flags & (KEY_SECRET | KEY_SECRET_FILE)))
        loader_lacks_secret(p->loader, p->ini.line, key->name, "the value", buf_string(&value.why));
    else if (!good)
        loader_refuse(p->loader, p->ini.line, key->name, key, p->ini.value, buf_span(&value.why));
    record_variables(p, &value.variables);
    warn_of_unbraced_variable(p, key);
    expansion_free(&value);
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
    const struct config_key *key = key_find_in(p->kind, p->ini.name);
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
            CONTAINER_OF(p->object, struct section, rule)->given[key_index(key)] = line;
        read_value(p, key);
    }
}

static void close_section(struct parser *p)
{
    if (p->object != NULL && p->kind == IN_WATCH && loader_line(p->loader, "endpoint") == 0)
        loader_fail(p->loader, p->section_line,
                    "[watch %s] has no endpoint to poll (add \"endpoint = TOOL\")",
                    ((struct watch_config *)p->object)->name);
    if (p->object != NULL && p->kind == IN_CLIENT)
        client_section_close(p->loader, p->object, p->section_line);
    if (p->object != NULL && p->kind == IN_PAGE)
        page_section_close(p->loader, p->object, p->section_line);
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
    if (p->kind == IN_PAGE)
        return page_section_open(p->loader, names, &p->object);
    if (p->kind == IN_CLIENT) {
        if (names->count != 1 || has_control(span_of(names->items[0])))
            return "takes one name, as in [client chat]";
        p->object = client_section_open(p->loader, names->items[0]);
        return p->object != NULL ? NULL : "repeats the name of an earlier client (give it another)";
    }
    if (p->kind == IN_ENDPOINT) {
        if (names->count == 0)
            return "needs names or globs, as in [endpoint get_*] or [endpoint *]";
        p->object = &loader_add_section(p->loader, *names, p->ini.line)->rule;
        *names = (struct strings){0};
        return NULL;
    }
    if (names->count > 0)
        return "takes no name (only [watch], [client], [page] and [endpoint] do)";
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
    struct expansion names = {.environment = p->loader->environment};
    const char *problem = expand_value(&names, SYNTAX_NAMES, p->ini.value)
                              ? open_object(p, &names.items)
                              : buf_string(&names.why);
    if (problem != NULL)
        loader_fail(p->loader, p->ini.line, "[%s] %s", section_names[p->kind], problem);
    expansion_free(&names);
}

/* People bring the file in which their MCP client lists its servers. */
static const char *format_problem(struct span text)
{
    struct ini ini = {.rest = text};
    struct span start = span_trim(span_skip_bom(text));
    bool is_json = span_starts(start, "{") || span_starts(start, "//") || span_starts(start, "\"");
    bool is_toml = ini_next(&ini) && span_starts(ini.name, "mcp_servers.");
    if (!is_json && !is_toml)
        return NULL;
    if (is_toml || span_contains(text, "ervers\""))
        return "this is an MCP client's list of servers (mcpServers), and the proxy's file is INI, "
               "for one server: write a section [upstream] with \"command = PROGRAM ARG...\" and "
               "\"env = NAME=VALUE\", or with \"url = URL\" and \"header = Name: value\"";
    return "this is JSON, and the proxy's file is INI (start with a section [upstream], and "
           "\"command = PROGRAM ARG...\" or \"url = URL\")";
}

void parse_file(struct loader *loader, struct span text)
{
    const char *problem = ini_encoding_problem(text);
    if (problem == NULL)
        problem = format_problem(text);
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
