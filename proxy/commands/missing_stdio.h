/*
 * A client that launches the proxy without --stdio would wait for an answer until it times out. So
 * for the first seconds of serving HTTP, this looks for a client's first request on standard input,
 * and answers it with an error that names the flag. Any other input stays unread, since it may be
 * meant for another process.
 */
#pragma once

#include <stdbool.h>

/* It lives inside its owner, who frees the timer. */
struct missing_stdio {
    struct timer *timer;
    void (*on_found)(void *context); /* runs once such a client has been told */
    void *context;
    unsigned looks;
    bool has_client;
};

void missing_stdio_watch(struct missing_stdio *watch, void (*on_found)(void *context),
                         void *context);
