#include "proxy/upstream/transport/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <uv.h>

#include "proxy/loop/timer.h"

/* Only the leader's exit is signalled to us, so the rest of its group has to be polled for. */
enum { GRACE_MS = 1000, POLL_MS = 10 };

struct process {
    uv_process_t handle;
    enum { PROCESS_RUNNING, PROCESS_INPUT_CLOSED, PROCESS_TERMINATED, PROCESS_KILLED } stage;
    bool leader_exited;
    int lifeline[2];
    uint64_t deadline_ms;
    struct timer *timer;
    void (*on_exit)(void *context, const char *how);
    void (*on_gone)(void *context);
    void *context;
};

static void on_closed(uv_handle_t *handle)
{
    struct process *process = handle->data;
    if (process->on_gone != NULL)
        process->on_gone(process->context);
    close(process->lifeline[0]);
    close(process->lifeline[1]);
    free(process);
}

static void escalate(struct process *process, bool fatally)
{
    kill(-process->handle.pid, fatally ? SIGKILL : SIGTERM);
    process->stage = fatally ? PROCESS_KILLED : PROCESS_TERMINATED;
    process->deadline_ms = loop_now_ms() + GRACE_MS;
}

static bool is_gone(const struct process *process, bool overdue)
{
    if (process->stage == PROCESS_KILLED)
        return process->leader_exited || overdue;
    return process->leader_exited && kill(-process->handle.pid, 0) < 0;
}

static void check(void *context)
{
    struct process *process = context;
    bool overdue = loop_now_ms() >= process->deadline_ms;
    if (is_gone(process, overdue)) {
        timer_free(process->timer);
        uv_close((uv_handle_t *)&process->handle, on_closed);
        return;
    }
    if (overdue || (process->leader_exited && process->stage == PROCESS_INPUT_CLOSED))
        escalate(process, process->stage == PROCESS_TERMINATED);
    timer_start(process->timer, POLL_MS);
}

static void on_leader_exit(uv_process_t *handle, int64_t status, int signal_number)
{
    struct process *process = handle->data;
    process->leader_exited = true;
    if (process->stage != PROCESS_RUNNING) {
        timer_start(process->timer, 0);
        return;
    }
    char how[96];
    if (signal_number != 0)
        snprintf(how, sizeof how, "was killed by signal %d (%s)", signal_number,
                 strsignal(signal_number));
    else
        snprintf(how, sizeof how, "exited with status %d", (int)status);
    process->on_exit(process->context, how);
}

/*
 * The kernel closes our pipe when we die, even by SIGKILL. As one end closes, it sends the other
 * end's signal to that end's owner, here the whole group. PR_SET_PDEATHSIG would reach only the
 * leader, and so miss a server that a shell or npx has started.
 */
static void kill_with_us(const struct process *process)
{
    for (size_t i = 0; i < COUNT(process->lifeline); i++) {
        fcntl(process->lifeline[i], F_SETOWN, -process->handle.pid);
        fcntl(process->lifeline[i], F_SETSIG, SIGKILL);
        fcntl(process->lifeline[i], F_SETFL, O_ASYNC);
    }
}

/* libuv gives one error for a missing command and a missing directory. */
static struct failure explain(const struct upstream_config *config, int error)
{
    const char *command = config->command.items[0];
    if (config->directory != NULL && access(config->directory, X_OK) < 0)
        return failure_of(FAILURE_UNREACHABLE, "cannot start \"%s\" in the directory %s: %s",
                          command, config->directory, strerror(errno));
    bool searched = error == UV_ENOENT && strchr(command, '/') == NULL;
    return failure_of(FAILURE_UNREACHABLE, "cannot start \"%s\": %s", command,
                      searched ? "command not found in PATH" : uv_strerror(error));
}

struct process *process_start(struct upstream_context *upstream, const int fds[3],
                              void (*on_exit)(void *context, const char *how), void *context,
                              struct failure *failure)
{
    const struct upstream_config *config = &upstream->config;
    char *no_environment[] = {NULL};
    uv_stdio_container_t streams[3];
    for (size_t i = 0; i < COUNT(streams); i++)
        streams[i] = (uv_stdio_container_t){.flags = UV_INHERIT_FD, .data.fd = fds[i]};

    /* libuv restores the default signal dispositions, and searches the PATH of `env`. */
    uv_process_options_t options = {
        .exit_cb = on_leader_exit,
        .file = config->command.items[0],
        .args = config->command.items,
        .env = config->environment.count > 0 ? config->environment.items : no_environment,
        .cwd = config->directory,
        .flags = UV_PROCESS_DETACHED,
        .stdio_count = COUNT(streams),
        .stdio = streams,
    };
    struct process *process = xmalloc(sizeof *process);
    *process = (struct process){.handle.data = process, .on_exit = on_exit, .context = context};
    int error = uv_pipe(process->lifeline, 0, 0);
    if (error < 0) {
        *failure = explain(config, error);
        free(process);
        return NULL;
    }
    error = uv_spawn(uv_default_loop(), &process->handle, &options);
    if (error < 0) {
        *failure = explain(config, error);
        uv_close((uv_handle_t *)&process->handle, on_closed);
        return NULL;
    }
    kill_with_us(process);
    process->timer = timer_new(check, process);
    log_debug("started the upstream as process %d", process->handle.pid);
    return process;
}

void process_end(struct process *process, bool gently, void (*on_gone)(void *context))
{
    process->on_gone = on_gone;
    process->stage = PROCESS_INPUT_CLOSED;
    process->deadline_ms = loop_now_ms() + GRACE_MS;
    if (!gently)
        escalate(process, true);
    timer_start(process->timer, 0);
}
