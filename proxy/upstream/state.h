/* The upstream as a whole, for the files that implement upstream.h. */
#pragma once

#include "proxy/upstream/health.h"

struct upstream {
    struct site site;
    struct upstream_hooks hooks;
    struct health health;

    struct route *home; /* the proxy's own, always open; a child's only one */
    LIST_HEAD(, route) routes;
    struct table shared;        /* routes that callers share, by key */
    TAILQ_HEAD(, route) unused; /* those of them that nobody holds, oldest first */
    size_t unused_count;

    LIST_HEAD(, upstream_call) calls;
    TAILQ_HEAD(, upstream_call) queue; /* for max_concurrent */
    uint64_t running, queued;
    struct table parked; /* calls, by requestState */

    uint64_t last_client, last_ask;

    struct timer *stop_timer;
    void (*stopped)(void *context);
    void *stopped_context;
};
