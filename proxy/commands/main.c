#include <err.h>
#include <sodium.h>
#include <stdio.h>

#include "proxy/commands/arguments.h"

/* Output that never arrived, as on a full disk, must not pass for success. */
static int finish_output(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    warn("cannot write to standard output");
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (sodium_init() < 0)
        errx(EXIT_FAILURE, "cannot start libsodium");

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
