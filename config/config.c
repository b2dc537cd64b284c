#include "config/config.h"

#include <netdb.h>

#include "config/environment.h"
#include "config/file.h"
#include "config/loader.h"

enum { FILE_MAX = 16 * 1024 * 1024 };

static void apply_flag(struct loader *loader, const char *flag, const char *key_name, void *object,
                       const char *text)
{
    const struct config_key *key = key_find(span_of(key_name));
    struct buf why = {0};
    if (text != NULL && !loader_store(loader, key, object, span_of(text), &why))
        loader_refuse(loader, 0, flag, key, span_of(text), buf_span(&why));
    buf_free(&why);
}

/* Sets an endpoint key for all endpoints, in a last section [endpoint *]. */
static void apply_rule_flag(struct loader *loader, const char *flag, const char *key_name,
                            const char *text)
{
    if (text == NULL)
        return;
    struct strings every = {0};
    strings_add(&every, xstrdup("*"));
    struct section *section = loader_add_section(loader, every, 0);
    section->given[key_index(key_find(span_of(key_name)))] = true;
    apply_flag(loader, flag, key_name, &section->rule, text);
}

/* A client's settings may name headers that the proxy sets itself, such as Accept. */
static void apply_header_variable(struct loader *loader, struct span variable)
{
    struct span value = span_after(variable, strlen(HEADER_VARIABLE)), name = span_cut(&value, '=');
    struct buf header = {0}, why = {0};
    buf_printf(&header, "%.*s: %.*s", SPAN_ARG(name), SPAN_ARG(value));
    if (!loader_store(loader, key_find(SPAN("header")), loader->config, buf_span(&header), &why))
        loader_warn(loader, 0, "the header %.*s is not sent: it %s", SPAN_ARG(name),
                    buf_string(&why));
    buf_free(&header);
    buf_free(&why);
}

static void apply_url_variables(struct loader *loader)
{
    const char *url = environment_get(loader->environment, SPAN(URL_VARIABLE));
    if (url == NULL)
        loader_fail(loader, 0, "--url-from-env: " URL_VARIABLE " is not set");
    apply_flag(loader, URL_VARIABLE, "url", loader->config, url);
    for (char *const *variable = loader->environment; *variable != NULL; variable++)
        if (span_starts(span_of(*variable), HEADER_VARIABLE))
            apply_header_variable(loader, span_of(*variable));
}

static void apply_flags(struct loader *loader, const struct config_flags *flags)
{
    struct config *config = loader->config;
    if (flags->command != NULL || flags->url != NULL || flags->url_from_env) {
        setting_free(&TYPE_COMMAND, &config->upstream.command);
        setting_free(&TYPE_URL, &config->upstream.url);
    }
    for (char *const *word = flags->command; word != NULL && *word != NULL; word++)
        strings_add(&config->upstream.command, xstrdup(*word));
    if (flags->url_from_env)
        apply_url_variables(loader);
    apply_flag(loader, "--url", "url", config, flags->url);
    apply_flag(loader, "--protocol", "protocol", config, flags->protocol);
    apply_flag(loader, "--listen", "listen", config, flags->listen);
    apply_flag(loader, "--cache-dir", "dir", config, flags->cache_dir);
    apply_flag(loader, "--token-file", "token_file", config, flags->token_file);
    apply_rule_flag(loader, "--ttl", "ttl", flags->ttl);
    apply_rule_flag(loader, "--read-ttl", "read_ttl", flags->read_ttl);
    apply_rule_flag(loader, "--format", "format", flags->format);
    apply_rule_flag(loader, "--normalize", "normalize", flags->normalize);
    apply_rule_flag(loader, "--max-tokens", "max_tokens", flags->max_tokens);
    config->cache.off = flags->no_cache;
    config->upstream.has_one_client = flags->stdio;
}

static void sort_unique(struct strings *list)
{
    struct strings given = *list;
    *list = (struct strings){0};
    strings_sort(&given);
    for (size_t i = 0; i < given.count; i++)
        if (!strings_contain(list, given.items[i]))
            strings_add(list, xstrdup(given.items[i]));
    strings_free(&given);
}

/* Whether the file says that named clients may share a child, or a session at the URL. */
static bool lets_clients_share(const struct loader *loader)
{
    const struct config *config = loader->config;
    enum scope scope = SCOPE_AUTO;
    for (size_t i = 0; i < config->section_count; i++)
        if (strings_contain(&config->sections[i].names, "*") &&
            config->sections[i].rule.scope != SCOPE_AUTO)
            scope = config->sections[i].rule.scope;
    return scope == SCOPE_SHARED || (loader_line(loader, "processes") != 0 &&
                                     config->upstream.processes != PROCESSES_PER_SESSION);
}

/* Fills in what depends on other keys or on the environment. */
static void complete(struct loader *loader)
{
    struct config *config = loader->config;
    if (loader_line(loader, "forward_cancel") == 0)
        config->upstream.forward_cancel = config->upstream.url != NULL;
    config->upstream.isolates_clients = !lets_clients_share(loader);
    if (config->cache.dir == NULL)
        config->cache.dir = environment_cache_dir(loader->environment);
    config->tokens.cl100k_line = loader_line(loader, "cl100k_file");
    config->tokens.o200k_line = loader_line(loader, "o200k_file");
    sort_unique(&config->upstream.forward_header);
    environment_complete(config, loader->environment, &loader->server_variables);
}

/* Paths are relative to the file, since a service or desktop client may start us anywhere. */
static void read_file(struct loader *loader, const char *name, struct span text)
{
    const char *slash = strrchr(name, '/');
    char *dir = slash != NULL ? span_dup(span_between(name, slash)) : NULL;
    loader->config->file = xstrdup(name);
    loader->input.base_dir = dir;
    parse_file(loader, text);
    loader->input.base_dir = NULL;
    free(dir);
    crosscheck_file(loader);
    client_sections_check(loader);
    page_sections_check(loader);
}

struct config *config_parse(struct span text, const struct config_flags *flags,
                            char *const *environment, const struct config_checks *checks,
                            struct buf *errors)
{
    struct loader loader = {
        .config = xcalloc(1, sizeof(struct config)),
        .environment = environment,
        .input = {.home = environment_get(environment, SPAN("HOME")), .checks = checks},
        .errors = errors,
        .secrets_are_optional = flags->secrets_are_optional,
    };
    for (enum section_kind kind = IN_SERVER; kind < IN_WATCH; kind++)
        section_set_defaults(kind, loader.config);
    if (flags->file != NULL)
        read_file(&loader, flags->file, text);
    apply_flags(&loader, flags);
    crosscheck_upstream(&loader);
    oauth_section_complete(&loader, flags->url != NULL || flags->url_from_env,
                           flags->token_file != NULL);
    if (loader.error_count == 0) {
        complete(&loader);
    } else {
        /* A warning may explain an error, as for `directory = $HOME/server`. */
        for (size_t i = 0; i < loader.config->warnings.count; i++)
            loader_fail(&loader, 0, "%s", loader.config->warnings.items[i]);
        config_free(loader.config);
        loader.config = NULL;
    }
    free(loader.list_items);
    free(loader.unsplit_command);
    strings_free(&loader.server_variables);
    return loader.config;
}

struct config *config_load(const struct config_flags *flags, char *const *environment,
                           const struct config_checks *checks, struct buf *errors)
{
    struct buf text = {0};
    struct config *config = NULL;
    struct config_flags expanded = *flags;

    /* A client's settings pass "~/proxy.conf" on as it is, since no shell reads them. */
    struct value_input input = {.home = environment_get(environment, SPAN("HOME"))};
    char *file = flags->file != NULL ? input_path(&input, span_of(flags->file)) : NULL;
    expanded.file = file;
    int error = file != NULL ? file_read(&text, file, FILE_MAX) : 0;
    if (error != 0)
        buf_printf(errors, "%s: cannot read the configuration: %s\n", file, strerror(error));
    else
        config = config_parse(buf_span(&text), &expanded, environment, checks, errors);
    buf_free(&text);
    free(file);
    return config;
}

void config_free(struct config *config)
{
    if (config == NULL)
        return;
    for (enum section_kind kind = IN_SERVER; kind < IN_WATCH; kind++)
        section_free(kind, config);
    for (size_t i = 0; i < config->watch_count; i++) {
        free(config->watches[i].name);
        section_free(IN_WATCH, &config->watches[i]);
    }
    for (size_t i = 0; i < config->client_count; i++) {
        free(config->clients[i].name);
        section_free(IN_CLIENT, &config->clients[i]);
    }
    for (size_t i = 0; i < config->page_count; i++) {
        free(config->pages[i].name);
        free(config->pages[i].template_text);
        section_free(IN_PAGE, &config->pages[i]);
    }
    for (size_t i = 0; i < config->section_count; i++) {
        strings_free(&config->sections[i].names);
        section_free(IN_ENDPOINT, &config->sections[i].rule);
    }
    strings_free(&config->upstream.secrets);
    free(config->upstream.oauth.login_command);
    strings_free(&config->skipped_keys);
    strings_free(&config->warnings);
    free(config->watches);
    free(config->clients);
    free(config->pages);
    free(config->sections);
    free(config->file);
    free(config);
}

const struct page_config *config_page_at(const struct config *config, struct span path)
{
    for (size_t i = 0; i < config->page_count; i++)
        for (size_t j = 0; j < config->pages[i].path.count; j++)
            if (span_is(path, config->pages[i].path.items[j]))
                return &config->pages[i];
    return NULL;
}

bool config_is_exposed(const struct config *config)
{
    const char *host = config->server.listen.host;
    struct addrinfo *found;
    if (host == NULL || getaddrinfo(host, NULL, NULL, &found) != 0)
        return false;
    bool is_exposed = false;
    for (const struct addrinfo *a = found; a != NULL; a = a->ai_next) {
        const struct sockaddr_in *v4 = (const void *)a->ai_addr;
        const struct sockaddr_in6 *v6 = (const void *)a->ai_addr;
        is_exposed |= a->ai_family == AF_INET
                          ? ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET
                          : !IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
    }
    freeaddrinfo(found);
    return is_exposed;
}

const char *config_exposure_problem(const struct config *config)
{
    if (config_needs_key(config) || config->server.anonymous ||
        strings_contain(&config->skipped_keys, "api_key") ||
        strings_contain(&config->skipped_keys, "api_key_file"))
        return NULL;
    return "listen: this address is beyond loopback and there is no key, so anyone who can reach "
           "it could call the upstream's tools (set api_key in [server], add a [client], or write "
           "anonymous = on in [server] if that is wanted)";
}

void config_restart_keys(const struct config *running, const struct config *loaded,
                         struct buf *names)
{
    const char *separator = "";
    for (EACH_KEY(key)) {
        if ((key->flags & KEY_RESTART) &&
            !setting_equal(key->type, key_field(key, running), key_field(key, loaded))) {
            buf_printf(names, "%s%s", separator, key->name);
            separator = ", ";
        }
    }
}
