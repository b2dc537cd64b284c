/* The upstream's place: its settings, and whatever all connections to it share. */
#pragma once

#include "config/config.h"
#include "proxy/rpc/message.h"
#include "proxy/upstream/transport/throttle.h"

/* A transport, and the way a conversation opens on it. */
enum dialect {
    DIALECT_UNKNOWN,
    DIALECT_CHILD,        /* server/discover, then initialize */
    DIALECT_CHILD_LEGACY, /* the other way round: some servers die of an unknown method */
    DIALECT_HTTP_MODERN,
    DIALECT_HTTP_LEGACY,
    DIALECT_SSE,
    DIALECT_REST,
    DIALECT_COUNT
};

struct site {
    struct upstream_config config; /* a copy of its own */
    struct http *http;             /* NULL for a child */
    enum dialect known[2];         /* what last worked, by the era that was preferred */
    struct throttle diagnostics;   /* the child's standard error, and log messages for nobody */
    struct throttle noise;         /* output that is no message */

    bool stopping;
    size_t busy;           /* processes, transfers and calls that a stop has to wait for */
    struct timer *on_idle; /* borrowed; started when none is left, if it is set */
};

/* On failure `why` gains the cause, and the site still has to be freed. */
bool site_init(struct site *site, const struct upstream_config *config, struct buf *why);
void site_free(struct site *site);

void site_hold(struct site *site);
void site_release(struct site *site);

static inline bool site_is_child(const struct site *site)
{
    return site->config.url == NULL;
}
