/* What the HTTP server hands to its user, and the callbacks through which it does so. */
#pragma once

#include "proxy/http/request.h"

struct exchange {
    /* A handler that does not reply at once sets these, to hear that the client has gone. */
    void (*on_abort)(void *context);
    void *context;

    const struct credential *credential; /* the handler's: the key that the request showed */

    /* Set by http_on_silence(). */
    void (*on_silence)(struct exchange *x);

    bool is_local_socket; /* it came over a unix socket */
    bool is_streaming;
    bool retry_soon; /* the reply gets Retry-After */
    unsigned probes; /* see conn_probe() */
    struct conn *conn;
    struct buf headers;
    struct http_request request;
};

struct http_handler {
    /* Sees the head before the body is awaited. Either returns true, or replies. */
    bool (*admit)(void *context, struct exchange *x);
    void (*serve)(void *context, struct exchange *x);

    /* Replies to a request that the server refuses. Its path is absent if that was not read. */
    void (*refuse)(void *context, struct exchange *x, int status, const char *why);
    void *context;
};
