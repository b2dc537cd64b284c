#include "proxy/commands/missing_stdio.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "proxy/loop/timer.h"
#include "proxy/rpc/message.h"

/* A timer looks, because libuv would make the descriptor non-blocking for all who share it. */
enum { EVERY_MS = 100, LOOKS = 100, REQUEST_MAX = 16 << 10 };

#define ADVICE                                                                                     \
    "ergo-mcp-proxy was started without --stdio, so it serves HTTP and not its standard input: "   \
    "add --stdio to its arguments"

/* Copies what waits in a socket or a pipe, and leaves it there. Anything else gives nothing. */
static struct span peek(char bytes[REQUEST_MAX])
{
    ssize_t n = recv(STDIN_FILENO, bytes, REQUEST_MAX, MSG_PEEK | MSG_DONTWAIT);
    int copy[2];
    if (n < 0 && pipe2(copy, O_CLOEXEC) == 0) {
        if (tee(STDIN_FILENO, copy[1], REQUEST_MAX, SPLICE_F_NONBLOCK) > 0)
            n = read(copy[0], bytes, REQUEST_MAX);
        close(copy[0]);
        close(copy[1]);
    }
    return (struct span){bytes, n > 0 ? (size_t)n : 0};
}

static void refuse(struct span id)
{
    struct buf error = {0};
    rpc_write_error(&error, RPC_INVALID_REQUEST, SPAN(ADVICE), SPAN_NONE);
    dprintf(STDOUT_FILENO, "{\"jsonrpc\":\"2.0\",\"id\":%.*s,\"error\":%s}\n", SPAN_ARG(id),
            buf_string(&error));
    buf_free(&error);
}

static void on_timer(void *context)
{
    struct missing_stdio *watch = context;
    char bytes[REQUEST_MAX];
    struct span waiting = peek(bytes), rest = waiting, line = span_cut(&rest, '\n');
    struct rpc_message request = rpc_read(js_parse(line, JS_STRICT, NULL).value);
    bool is_last = ++watch->looks == LOOKS;
    if (line.n < waiting.n && request.kind == RPC_REQUEST) {
        if (!watch->has_client)
            log_error(ADVICE);
        watch->has_client = true;
        refuse(request.id);
        /* A client that is refused server/discover goes on to `initialize`, and shows that error.
         */
        is_last |= !js_is(request.method, "server/discover");
        is_last |= read(STDIN_FILENO, bytes, line.n + 1) < 0;
    }
    if (!is_last)
        timer_start(watch->timer, EVERY_MS);
    else if (watch->has_client)
        watch->on_found(watch->context);
}

void missing_stdio_watch(struct missing_stdio *watch, void (*on_found)(void *context),
                         void *context)
{
    *watch = (struct missing_stdio){timer_new(on_timer, watch), on_found, context};
    timer_start(watch->timer, 0);
}
