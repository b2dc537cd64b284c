#include "proxy/commands/probe.h"

#include <err.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>

#include "base/log.h"
#include "proxy/loop/timer.h"

enum { TIMEOUT_MS = 60000 };

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};

struct probe {
    struct core *core;
    struct timer *timeout;
    uv_signal_t signals[COUNT(interruptions)]; /* so that no child is left behind */
    int (*report)(const struct core *core, void *context);
    void *context;
    bool is_over;
    int status;
};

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
    for (size_t i = 0; probe->core->registry.known && core_watch(probe->core, i) != NULL; i++)
        if (!core_watch(probe->core, i)->has_polled)
            return;
    if (probe->core->registry.known)
        finish(probe, probe->report(probe->core, probe->context));
    else if (core_has_listed(probe->core))
        give_up(probe, "it did not answer tools/list with a list");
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

int probe_run(struct settings *settings, int (*report)(const struct core *core, void *context),
              void *context)
{
    struct probe probe = {
        .core = core_new(settings_ref(settings)), .report = report, .context = context};
    if (probe.core == NULL) {
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);
        return EXIT_FAILURE;
    }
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

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int probe_with_empty_cache(struct config_flags flags,
                           int (*command)(const struct config_flags *flags))
{
    const char *parent = getenv("TMPDIR");
    char *dir = xformat("%s/ergo-mcp-proxy-XXXXXX", parent != NULL ? parent : P_tmpdir);
    int status = EXIT_FAILURE;
    flags.cache_dir = mkdtemp(dir);
    if (flags.cache_dir != NULL) {
        status = command(&flags);
        nftw(dir, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
    } else {
        warn("cannot make %s", dir);
    }
    free(dir);
    return status;
}
