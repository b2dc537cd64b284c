#include <err.h>
#include <poll.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "proxy/commands/arguments.h"

static bool has_reader_left(void)
{
    struct pollfd output = {STDOUT_FILENO};
    return poll(&output, 1, 0) > 0 && (output.revents & (POLLERR | POLLHUP));
}

/* Output that never arrived, as on a full disk, must not pass for success. A reader such as `head`
 * that has seen enough is no failure. */
static int finish_output(int status)
{
    bool is_flushed = fflush(stdout) == 0;
    if ((is_flushed && !ferror(stdout)) || has_reader_left())
        return status;
    if (is_flushed) /* an earlier write failed, and errno has changed since */
        warnx("cannot write to standard output");
    else
        warn("cannot write to standard output");
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (sodium_init() < 0)
        errx(EXIT_FAILURE, "cannot start libsodium");

    /* A reader that left, or a limit on a file's size, is then a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    struct invocation invocation;
    struct buf why = {0};
    int status = EXIT_USAGE;
    if (invocation_parse(&invocation, argc, argv, &why))
        status = finish_output(invocation.run(&invocation.arguments));
    else
        warnx("%s\nTry \"ergo-mcp-proxy --help\".", buf_string(&why));
    invocation_free(&invocation);
    buf_free(&why);
    return status;
}
