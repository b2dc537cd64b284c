/* One hiredis connection, driven by our loop. */
#pragma once

#include <async.h>
#include <uv.h>

#include "config/shared_url.h"

struct redis_socket {
    redisAsyncContext *context; /* NULL unless it is open */
    bool has_connected;

    /* Runs from within hiredis, when that has given up the connection. */
    void (*on_lost)(struct redis_socket *socket, const char *why);
    void *owner;
};

/* `ip` is a numeric address of the URL's host, since hiredis would block to resolve a name. Returns
 * NULL, or why it failed at once, which the caller frees. */
char *redis_socket_open(struct redis_socket *socket, const struct shared_url *url, const char *ip);

/* Runs the callbacks of the commands that are left, without a reply. `on_lost` does not run. */
void redis_socket_close(struct redis_socket *socket);
