/* The proxy as a service: starting, reloading on SIGHUP, and stopping in order. */
#include <assert.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/log.h"
#include "base/memory.h"
#include "proxy/commands/commands.h"
#include "proxy/commands/missing_stdio.h"
#include "proxy/frontend/router.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

#if HAVE_SYSTEMD
#include <systemd/sd-daemon.h>
#else /* Without libsystemd these do what they do outside a service: nothing. */
PRINTF(2) static void sd_notifyf(int unset, const char *format, ...)
{
    (void)unset, (void)format;
}
#define sd_watchdog_enabled(unset, us) 0
#define sd_listen_fds(unset) 0
#define SD_LISTEN_FDS_START 3
#endif

enum { STOP_POLL_MS = 10, FLUSH_MS = 1000 };
enum { AFTER_DRAIN_MS = 20 * 1000 }; /* ample for stopping the child and closing the store */

enum phase {
    SERVING,
    DRAINING, /* nothing new is accepted; calls under way may finish */
    STOPPING, /* those left are failed, and the child is stopped */
    FLUSHING, /* the last replies are being written */
};

static const int signal_numbers[] = {SIGTERM, SIGINT, SIGHUP};

struct service {
    const struct arguments *arguments;
    struct router router; /* has the core, the MCP frontends and, unless on stdio, the server */
    struct stdio_frontend *stdio;       /* or NULL */
    struct missing_stdio missing_stdio; /* {0} on stdio */
    int status;                         /* to exit with, once it has started */
    enum phase phase;
    uint64_t deadline_ms; /* of the phase */
    struct timer *stopper, *watchdog;
    uv_signal_t signals[COUNT(signal_numbers)];
};

static const struct config *config_of(const struct service *s)
{
    return s->router.core->settings->config;
}

/* Status */

static void on_status(void *context)
{
    struct service *s = context;
    struct upstream_status status = upstream_status(s->router.core->upstream);
    struct buf problem = {0};
    log_escape(&problem, span_of(status.problem));
    if (status.usable)
        sd_notifyf(0, "STATUS=Serving; the upstream is usable");
    else
        sd_notifyf(0, "STATUS=Serving from the cache alone; %s", buf_string(&problem));
    buf_free(&problem);
}

static void on_watchdog(void *context)
{
    struct service *s = context;
    uint64_t interval_us = 0;
    if (sd_watchdog_enabled(0, &interval_us) > 0) {
        sd_notifyf(0, "WATCHDOG=1");
        timer_start(s->watchdog, interval_us / 1000 / 3 + 1);
    }
}

static void log_warnings(const struct service *s)
{
    const struct config *config = config_of(s);
    for (size_t i = 0; i < config->warnings.count; i++)
        log_warning("%s", config->warnings.items[i]);
}

/* False if callers from beyond loopback would need no key, and nobody has asked for that. */
static bool check_exposure(bool is_exposed, const struct config *config)
{
    const char *problem = is_exposed ? config_exposure_problem(config) : NULL;
    if (problem != NULL)
        log_error("%s", problem);
    return problem == NULL;
}

/* Stopping */

static void enter(struct service *s, enum phase phase, uint64_t within_ms)
{
    s->phase = phase;
    s->deadline_ms = loop_now_ms() + within_ms;
}

static bool is_drained(const struct service *s)
{
    return mcp_is_idle(s->router.mcp) &&
           (s->stdio != NULL ? stdio_frontend_is_flushed(s->stdio)
                             : http_server_connections(s->router.server) == 0);
}

static void on_core_stopped(void *context)
{
    enter(context, FLUSHING, FLUSH_MS);
}

static void on_stopper(void *context)
{
    struct service *s = context;
    timer_start(s->stopper, STOP_POLL_MS);
    mcp_drain(s->router.mcp);
    if (s->phase == STOPPING || (!is_drained(s) && loop_now_ms() < s->deadline_ms))
        return;
    if (s->phase == DRAINING) {
        enter(s, STOPPING, 0);
        core_stop(s->router.core);
    } else {
        timer_stop(s->stopper);
        uv_stop(uv_default_loop());
    }
}

static void begin_to_stop(void *context)
{
    struct service *s = context;
    if (s->phase != SERVING)
        return;
    log_info("stopping");
    uint64_t drain_ms = config_of(s)->server.drain_timeout_ms;
    /* Without the extension, systemd would kill us after TimeoutStopSec, however long the drain. */
    sd_notifyf(0,
               "STOPPING=1\nSTATUS=Finishing the calls under way\n"
               "EXTEND_TIMEOUT_USEC=%" PRIu64,
               (drain_ms + AFTER_DRAIN_MS) * 1000);
    enter(s, DRAINING, drain_ms);
    if (s->router.server != NULL)
        http_server_drain(s->router.server);
    timer_start(s->stopper, 0);
}

static void on_missing_stdio(void *context)
{
    struct service *s = context;
    s->status = EXIT_USAGE;
    begin_to_stop(s);
}

/* Reloading */

/* The forwarded headers stay as they were launched, so the loader cannot see this conflict. */
static bool would_forward_key(const struct core *core, const struct config *loaded)
{
    const struct strings *forwarded = &core->launched->config->upstream.forward_header;
    for (size_t i = 0; i < forwarded->count; i++)
        if (config_needs_key(loaded) && strcmp(forwarded->items[i], "authorization") == 0)
            return true;
    return false;
}

static void apply(struct service *s, struct settings *settings)
{
    struct buf names = {0};
    config_restart_keys(s->router.core->launched->config, settings->config, &names);
    if (names.n > 0)
        log_warning("these settings have changed, but need a restart: %s", buf_string(&names));
    buf_free(&names);
    memory_set_limit(settings->config->server.max_memory);
    core_reconfigure(s->router.core, settings);
    if (s->router.server != NULL) {
        mcp_end_revoked(s->router.mcp);
        http_server_configure(s->router.server, settings->config);
    }
    log_warnings(s);
    log_info("configuration reloaded");
    log_set_level(settings->config->server.log_level);
}

/* False, with the reason in `errors`, if the configuration cannot be applied. The certificate comes
 * last, since loading it puts it to use. */
static bool prepare_reload(struct service *s, const struct config *loaded, struct buf *errors)
{
    if (would_forward_key(s->router.core, loaded)) {
        buf_add_string(errors, "api_key needs a restart, since Authorization is being forwarded");
        return false;
    }
    if (s->router.server == NULL)
        return true;
    if (http_server_is_exposed(s->router.server))
        buf_add(errors, span_of(config_exposure_problem(loaded)));
    return errors->n == 0 && http_server_load_tls(s->router.server, loaded, errors);
}

static void reload(struct service *s)
{
    sd_notifyf(0, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
    struct buf errors = {0};
    struct settings *settings = settings_load(&s->arguments->flags, &errors);
    if (settings != NULL && prepare_reload(s, settings->config, &errors)) {
        apply(s, settings);
        s->router.core->refused_reload = (struct incident){0};
    } else {
        incident_note(&s->router.core->refused_reload, span_trim(buf_span(&errors)));
        log_lines(LEVEL_ERROR, buf_span(&errors));
        log_error("not reloaded: the configuration stays as it was");
        settings_unref(settings);
    }
    buf_free(&errors);
    sd_notifyf(0, "READY=1");
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct service *s = handle->data;
    if (number == SIGHUP && s->phase == SERVING)
        reload(s);
    else if (number != SIGHUP && s->phase == DRAINING)
        s->deadline_ms = 0; /* asked again: wait no longer */
    else if (number != SIGHUP)
        begin_to_stop(s);
}

/* Starting */

static void free_blob(void *blob)
{
    blob_free(blob);
}

static void on_blob_freed(void *blob)
{
    (void)blob;
}

static void free_blob_in_pool(struct blob *blob)
{
    /* It is quick and gives memory back, so it must not wait behind the largest jobs. */
    work_run(WORK_LARGE, free_blob, on_blob_freed, blob);
}

static struct rlimit given_files;

/* Runs in each child between fork() and exec(), where libuv has no hook of its own. Programs that
 * use select(), or close every descriptor, rely on the usual low limit. */
static void restore_file_limit(void)
{
    setrlimit(RLIMIT_NOFILE, &given_files);
}

static void prepare_process(void)
{
    blob_free_large = free_blob_in_pool;

    /* Left to itself, glibc raises these after each large answer, and then keeps the memory. */
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);

    getrlimit(RLIMIT_NOFILE, &given_files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){given_files.rlim_max, given_files.rlim_max});
    pthread_atfork(NULL, NULL, restore_file_limit);
}

/* The address is checked before it is bound, and again once host names are resolved and systemd's
 * sockets are known. No connection is accepted in between. Returns an exit status. */
static int start_server(struct service *s, const struct config *config)
{
    struct http_handler handler = router_handler(&s->router);
    struct http_server *server = s->router.server = http_server_new(&handler, config);
    struct buf why = {0};
    bool is_loaded = http_server_load_tls(server, config, &why);
    log_lines(LEVEL_ERROR, buf_span(&why));
    buf_free(&why);
    int passed = sd_listen_fds(0);
    if (!is_loaded || !check_exposure(passed <= 0 && config_is_exposed(config), config))
        return EXIT_USAGE;
    for (int i = 0; i < passed; i++)
        if (!http_server_adopt(server, SD_LISTEN_FDS_START + i))
            return EXIT_FAILURE;
    if (passed <= 0 && !http_server_listen(server, &config->server.listen))
        return EXIT_FAILURE;
    return check_exposure(http_server_is_exposed(server), config) ? EXIT_SUCCESS : EXIT_USAGE;
}

static void run(struct service *s)
{
    struct core *core = s->router.core;
    core->on_status = on_status;
    core->on_stopped = on_core_stopped;
    core->context = s;
    s->router.mcp = mcp_new(core);
    if (s->arguments->flags.stdio)
        s->stdio = stdio_frontend_open(s->router.mcp, begin_to_stop, s);
    else
        missing_stdio_watch(&s->missing_stdio, on_missing_stdio, s);
    log_warnings(s);

    /* Ready even if the upstream is not: what is stored can be served. */
    sd_notifyf(0, "READY=1\nSTATUS=Waiting for the upstream");
    on_watchdog(s);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void service_free(struct service *s)
{
    uv_loop_t *loop = uv_default_loop();
    timer_free(s->stopper);
    timer_free(s->watchdog);
    timer_free(s->missing_stdio.timer);
    if (s->stdio != NULL)
        stdio_frontend_close(s->stdio);
    if (s->router.server != NULL)
        http_server_close(s->router.server);
    for (size_t i = 0; i < COUNT(signal_numbers); i++) {
        uv_close((uv_handle_t *)&s->signals[i], NULL);
        signal(signal_numbers[i], SIG_IGN);
    }
    uv_run(loop, UV_RUN_NOWAIT);
    if (s->router.core != NULL) {
        mcp_free(s->router.mcp);
        core_free(s->router.core);
    }
    uv_run(loop, UV_RUN_DEFAULT);
    if (s->router.server != NULL)
        http_server_free(s->router.server);
    int open_handles = uv_loop_close(loop);
    assert(open_handles == 0);
}

static struct settings *load(const struct arguments *arguments)
{
    struct buf errors = {0};
    struct settings *settings = settings_load(&arguments->flags, &errors);
    if (settings != NULL && settings->config->upstream.command.count == 0 &&
        settings->config->upstream.url == NULL) {
        buf_add_string(&errors, "there is no upstream: give a command after --, or --url URL, or "
                                "set command or url in [upstream]");
        settings_unref(settings);
        settings = NULL;
    }
    log_lines(LEVEL_ERROR, buf_span(&errors));
    buf_free(&errors);
    return settings;
}

int command_serve(const struct arguments *arguments)
{
    struct settings *settings = load(arguments);
    if (settings == NULL)
        return EXIT_USAGE;
    log_set_level(settings->config->server.log_level);
    memory_set_limit(settings->config->server.max_memory);
    prepare_process();

    struct service s = {.arguments = arguments};
    s.stopper = timer_new(on_stopper, &s);
    s.watchdog = timer_new(on_watchdog, &s);
    for (size_t i = 0; i < COUNT(signal_numbers); i++) {
        uv_signal_init(uv_default_loop(), &s.signals[i]);
        s.signals[i].data = &s;
        uv_signal_start(&s.signals[i], on_signal, signal_numbers[i]);
    }
    int status = arguments->flags.stdio ? EXIT_SUCCESS : start_server(&s, settings->config);
    if (status == EXIT_SUCCESS)
        s.router.core = core_new(settings_ref(settings));
    settings_unref(settings);

    bool has_started = s.router.core != NULL;
    if (has_started)
        run(&s);
    service_free(&s);
    return has_started ? s.status : status == EXIT_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
