/* `check [--connect]`: is the file valid, and what does it mean for the upstream's tools? */
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/log.h"
#include "config/suggest.h"
#include "proxy/commands/commands.h"
#include "proxy/commands/probe.h"
#include "proxy/http/tls.h"

enum { NAME_COLUMN_MAX = 40 };

static void print_tool(const struct endpoint *endpoint, int width)
{
    const struct rule *rule = &endpoint->policy->rule;
    struct buf keys = {0}, text = {0}, line = {0};
    rule_describe(&keys, rule);
    buf_printf(&text, "%-*s  ", width, endpoint->name);
    if (rule->ttl_ms == 0 && !rule->hide)
        buf_printf(&text, "not cached%s%s",
                   endpoint->facts.hints & HINT_WRITES ? " (it declares that it writes)" : "",
                   keys.n > 0 ? ", " : "");
    buf_add(&text, buf_span(&keys));
    log_escape(&line, buf_span(&text));
    puts(buf_string(&line));
    buf_free(&keys);
    buf_free(&text);
    buf_free(&line);
}

static void print_reason(const struct endpoint *endpoint)
{
    const struct rule *rule = &endpoint->policy->rule;
    struct buf name = {0};
    log_escape(&name, span_of(endpoint->name));
    printf("%s %s, because %s\n", buf_string(&name), rule->is_write ? "writes" : "reads",
           rule->reason);
    buf_free(&name);
}

static void print_tools(const struct registry *registry)
{
    size_t width = 0, count = 0;
    const struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        if (is_upstream_tool(e)) {
            width = MAX(width, MIN(strlen(e->name), NAME_COLUMN_MAX));
            count++;
        }
    }
    printf("The upstream lists %zu %s.\n", count, count == 1 ? "tool" : "tools");
    TAILQ_FOREACH (e, &registry->endpoints, link)
        if (is_upstream_tool(e))
            print_tool(e, (int)width);
    puts("\nWhat each tool is taken for (`writes` overrides it):");
    TAILQ_FOREACH (e, &registry->endpoints, link)
        if (is_upstream_tool(e))
            print_reason(e);
}

static void warn_unless_matched(const struct registry *registry, const char *position,
                                const char *name)
{
    bool is_matched = false;
    struct suggestion suggestion = {span_of(name)};
    const struct endpoint *e;
    TAILQ_FOREACH (e, &registry->endpoints, link) {
        if (is_upstream_tool(e)) {
            is_matched |= rule_name_matches(name, e->name);
            suggestion_offer(&suggestion, e->name);
        }
    }
    bool is_near = suggestion.best != NULL; /* else the advice would repeat the list above */
    struct buf advice = {0};
    suggestion_finish(&suggestion, &advice);
    if (!is_matched)
        log_warning("%s \"%s\" matches no tool%s%s", position, name, is_near ? "; " : "",
                    is_near ? buf_string(&advice) : "");
    buf_free(&advice);
}

static void check_section_name(void *context, const char *name, unsigned line)
{
    const struct core *core = context;
    char *position = xformat("%s:%u: [endpoint]", core->settings->config->file, line);
    warn_unless_matched(&core->registry, position, name);
    free(position);
}

/* A watch has logged its own failure. */
static bool check_watches(const struct core *core)
{
    bool all_work = true;
    for (size_t i = 0; core_watch(core, i) != NULL; i++)
        all_work &= core_watch(core, i)->has_worked;
    const struct config *config = core->settings->config;
    for (size_t i = 0; i < config->watch_count; i++) {
        char *position = xformat("%s: [watch %s] endpoint", config->file, config->watches[i].name);
        warn_unless_matched(&core->registry, position, config->watches[i].endpoint);
        free(position);
    }
    return all_work;
}

static void check_pages(const struct core *core)
{
    const struct config *config = core->settings->config;
    for (size_t i = 0; i < config->page_count; i++) {
        const struct page_config *page = &config->pages[i];
        char *position = xformat("%s:%u: [page %s] endpoint", config->file, page->line, page->name);
        warn_unless_matched(&core->registry, position, page->endpoint);
        free(position);
    }
}

static int report(const struct core *core, void *context)
{
    (void)context;
    print_tools(&core->registry);
    rule_each_name(core->settings->config, check_section_name, (void *)core);
    check_pages(core);
    return check_watches(core) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool lacks_upstream_secret(const struct config *config)
{
    return strings_contain(&config->skipped_keys, "command") ||
           strings_contain(&config->skipped_keys, "url");
}

/* Like other secrets, the files may be for the service alone. */
static bool is_left_unread(const char *file)
{
    if (file == NULL || access(file, R_OK) == 0 || errno != EACCES)
        return file == NULL;
    log_warning("%s is not checked, since this user may not read it", file);
    return true;
}

static bool check_certificate(const struct server_config *server)
{
    if (is_left_unread(server->tls_cert_file) || is_left_unread(server->tls_key_file))
        return true;
    struct buf why = {0};
    SSL_CTX *context = tls_context_new(server, &why);
    bool is_usable = context != NULL;
    if (!is_usable)
        warnx("%s", buf_string(&why));
    else if (tls_context_has_expired(context))
        log_warning("tls_cert_file: the certificate in %s has expired", server->tls_cert_file);
    tls_context_free(context);
    buf_free(&why);
    return is_usable;
}

static void warn_of_hidden_pages(const struct config *config)
{
    for (size_t i = 0; i < config->page_count; i++) {
        const struct page_config *page = &config->pages[i];
        struct rule rule;
        rule_resolve(&rule, config, page->endpoint, 0);
        if (rule.hide == HIDE_ON)
            log_warning(
                "%s:%u: [page %s] is neither listed nor callable, since its endpoint has hide = on",
                config->file, page->line, page->name);
        rule_free(&rule);
    }
}

static int check_settings(struct settings *settings, bool connect)
{
    const struct config *config = settings->config;
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);
    warn_of_hidden_pages(config);
    const char *problem = config_is_exposed(config) ? config_exposure_problem(config) : NULL;
    if (problem != NULL)
        warnx("%s", problem);
    if (problem != NULL || !check_certificate(&config->server))
        return EXIT_USAGE;
    bool has_upstream = config->upstream.command.count > 0 || config->upstream.url != NULL;
    if (connect && lacks_upstream_secret(config)) {
        warnx("--connect cannot reach the upstream without that variable: set it here too");
        return EXIT_USAGE;
    }
    has_upstream |= lacks_upstream_secret(config);
    if (connect && !has_upstream) {
        warnx("--connect needs an upstream: give -c FILE, with command or url in [upstream]");
        return EXIT_USAGE;
    }
    printf("%s is valid%s.\n", config->file != NULL ? config->file : "The default configuration",
           has_upstream ? "" : ", but names no upstream, so the command line has to");
    return connect ? probe_run(settings, report, NULL) : EXIT_SUCCESS;
}

static int check(const struct config_flags *flags, bool connect)
{
    struct buf mistakes = {0};
    struct settings *settings = settings_load(flags, &mistakes);
    fputs(buf_string(&mistakes), stderr);
    buf_free(&mistakes);
    if (settings == NULL)
        return EXIT_USAGE;
    int status = check_settings(settings, connect);
    settings_unref(settings);
    return status;
}

static int check_connected(const struct config_flags *flags)
{
    return check(flags, true);
}

int command_check(const struct arguments *arguments)
{
    setlinebuf(stdout); /* so that warnings keep their place among the other lines */
    log_set_level(LEVEL_WARNING);
    return arguments->connect ? probe_with_empty_cache(arguments->flags, check_connected)
                              : check(&arguments->flags, false);
}
