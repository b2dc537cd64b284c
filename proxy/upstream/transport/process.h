/* A child process and its descendants, which share a process group of their own and die with us. */
#pragma once

#include "proxy/upstream/transport/transport_error.h"
#include "proxy/upstream/transport/upstream_context.h"

struct process;

/*
 * Starts the upstream's command with `fds` as its standard streams. `on_exit` is told how it ended,
 * such as "exited with status 1". NULL, with a failure, if it cannot be started.
 */
struct process *process_start(struct upstream_context *upstream, const int fds[3],
                              void (*on_exit)(void *context, const char *how), void *context,
                              struct failure *failure);

/*
 * Ends the whole group: at once, or `gently`, with time to notice the end of its input and then
 * SIGTERM. `on_exit` no longer runs; `on_gone` does, later, and the process is freed.
 */
void process_end(struct process *process, bool gently, void (*on_gone)(void *context));
