/* `check [--connect]`: is the file valid, and what does it mean for the upstream's tools? */
#include <err.h>
#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/log.h"
#include "config/suggest.h"
#include "proxy/commands/commands.h"
#include "proxy/core/core.h"
#include "proxy/http/tls.h"
#include "proxy/loop/timer.h"

enum { TIMEOUT_MS = 60000, NAME_COLUMN_MAX = 40 };

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};

struct probe {
    struct core *core;
    struct timer *timeout;
    uv_signal_t signals[COUNT(interruptions)]; /* so that no child is left behind */
    bool is_over;
    int status;
};

static bool is_upstream_tool(const struct endpoint *endpoint)
{
    return endpoint->listed && !endpoint->built_in;
}

static void print_tool(const struct endpoint *endpoint, int width)
{
    const struct rule *rule = &endpoint->policy->rule;
    struct buf keys = {0}, text = {0}, line = {0};
    rule_describe(&keys, rule);
    buf_printf(&text, "%-*s  ", width, endpoint->name);
    if (rule->ttl_ms == 0 && !rule->hide)
        buf_printf(&text, "not cached%s%s",
                   endpoint->hints & HINT_WRITES ? " (it declares that it writes)" : "",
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
    for (size_t i = 0; i < core->watches.count; i++)
        all_work &= core->watches.items[i].has_worked;
    const struct config *config = core->settings->config;
    for (size_t i = 0; i < config->watch_count; i++) {
        char *position = xformat("%s: [watch %s] endpoint", config->file, config->watches[i].name);
        warn_unless_matched(&core->registry, position, config->watches[i].endpoint);
        free(position);
    }
    return all_work;
}

static void finish(struct probe *probe, int status)
{
    probe->is_over = true;
    probe->status = status;
    timer_stop(probe->timeout);
    core_stop(probe->core);
}

static void give_up(struct probe *probe, const char *why)
{
    struct upstream_status status = upstream_status(probe->core->upstream);
    const char *problem = status.problem;
    for (struct span rest = status.last_output; rest.n > 0;) {
        struct span line = span_cut(&rest, '\n');
        log_warning("upstream: %.*s", SPAN_ARG(line));
    }
    log_error("cannot read the upstream's tools: %s", problem[0] != '\0' ? problem : why);
    finish(probe, EXIT_FAILURE);
}

static void on_status(void *context)
{
    struct probe *probe = context;
    if (probe->is_over)
        return;
    if (probe->core->registry.known && !watches_have_polled(&probe->core->watches))
        return;
    if (probe->core->registry.known) {
        print_tools(&probe->core->registry);
        rule_each_name(probe->core->settings->config, check_section_name, probe->core);
        finish(probe, check_watches(probe->core) ? EXIT_SUCCESS : EXIT_FAILURE);
    } else if (probe->core->loader.has_tried) {
        give_up(probe, "it did not answer tools/list with a list");
    }
}

static void on_timeout(void *context)
{
    give_up(context, "it has not answered that, or a watch's poll, for a minute");
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct probe *probe = handle->data;
    if (!probe->is_over)
        give_up(probe, strsignal(number));
}

static void on_stopped(void *context)
{
    (void)context;
    uv_stop(uv_default_loop());
}

static int run_probe(struct settings *settings)
{
    struct probe probe = {.core = core_new(settings_ref(settings))};
    if (probe.core == NULL) {
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
        return EXIT_FAILURE;
    }
    probe.core->watches.on_polled = on_status;
    probe.core->watches.context = &probe;
    probe.core->on_status = on_status;
    probe.core->on_stopped = on_stopped;
    probe.core->context = &probe;
    probe.timeout = timer_new(on_timeout, &probe);
    timer_start(probe.timeout, TIMEOUT_MS);
    for (size_t i = 0; i < COUNT(interruptions); i++) {
        uv_signal_init(uv_default_loop(), &probe.signals[i]);
        probe.signals[i].data = &probe;
        uv_signal_start(&probe.signals[i], on_signal, interruptions[i]);
    }

    uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    for (size_t i = 0; i < COUNT(interruptions); i++)
        uv_close((uv_handle_t *)&probe.signals[i], NULL);
    timer_free(probe.timeout);
    core_free(probe.core);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    return probe.status;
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
    struct tls_context *context = tls_context_new(server, &why);
    bool is_usable = context != NULL;
    if (!is_usable)
        warnx("%s", buf_string(&why));
    else if (tls_context_has_expired(context))
        log_warning("tls_cert_file: the certificate in %s has expired", server->tls_cert_file);
    tls_context_free(context);
    buf_free(&why);
    return is_usable;
}

static int check_settings(struct settings *settings, bool connect)
{
    const struct config *config = settings->config;
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);
    if (!check_certificate(&config->server))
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
    return connect ? run_probe(settings) : EXIT_SUCCESS;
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

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

/* With an empty cache of its own, no stored list can pass for a live one, and a proxy that is
 * running notices nothing. */
static int check_connected(struct config_flags flags)
{
    const char *parent = getenv("TMPDIR");
    char *dir = xformat("%s/ergo-mcp-proxy-XXXXXX", parent != NULL ? parent : P_tmpdir);
    int status = EXIT_FAILURE;
    flags.cache_dir = mkdtemp(dir);
    if (flags.cache_dir != NULL) {
        status = check(&flags, true);
        nftw(dir, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    } else {
        warn("cannot make %s", dir);
    }
    free(dir);
    return status;
}

int command_check(const struct arguments *arguments)
{
    signal(SIGPIPE, SIG_IGN);
    setlinebuf(stdout); /* so that warnings keep their place among the other lines */
    log_set_level(LEVEL_WARNING);
    return arguments->connect ? check_connected(arguments->flags) : check(&arguments->flags, false);
}
