/*
 * keep_warm: refreshes an endpoint's entries that are most in demand, once a watch has invalidated
 * them and shortly before their ttl ends. The arguments are held in memory only.
 */
#pragma once

#include "proxy/core/pipeline.h"

struct keep_warm {
    struct pipeline *pipeline;
    struct table by_key;
    LIST_HEAD(, warm_endpoint) endpoints;
    struct timer *timer;
    uint64_t yields_since_ms; /* when a refresh became due while callers were using the upstream */

    /* One refresh runs at a time. It has its own reference to what it borrows. */
    struct call call;
    struct blob *request; /* NULL while none runs */
};

/* From now on the pipeline reports each call to an endpoint that has keep_warm. */
void keep_warm_start(struct keep_warm *warm, struct pipeline *pipeline);
void keep_warm_stop(struct keep_warm *warm);
