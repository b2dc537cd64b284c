/* The upstream's settings, and whatever all connections to it share. */
#pragma once

#include "config/config.h"
#include "normalize/pattern.h"
#include "proxy/upstream/caller.h"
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

/*
 * What the upstream has said with Retry-After. A limit usually belongs to a credential, so each
 * identity (a caller's forwarded headers) has its own pause. {0} has none.
 */
struct pauses {
    struct pause {
        uint64_t identity; /* a hash */
        uint64_t until_ms;
        int status; /* 429 or 503 */
    } items[64];
};

struct upstream_context {
    struct upstream_config config; /* its strings are borrowed from the first settings */
    struct upstream_hooks hooks;
    struct http *http;     /* NULL for a child */
    struct oauth *oauth;   /* NULL unless the upstream may use OAuth; upstream.c owns it */
    enum dialect known[2]; /* what last worked, by the era that was preferred */
    struct pauses pauses;
    struct patterns suspect_log;
    uint64_t restarts_asked, last_connection;
    struct throttle diagnostics; /* the child's standard error, and log messages for nobody */
    struct throttle noise;       /* output that is no message */
    struct throttle invalid_tools;
    struct throttle stray_errors; /* responses that belong to no request that we can tell */
    struct buf last_output;       /* see struct upstream_status */

    bool stopping;
    size_t busy;           /* processes, transfers and calls that a stop has to wait for */
    struct timer *on_idle; /* borrowed; started when none is left, if it is set */
};

/* On failure `why` gains the cause, and the context still has to be freed. */
bool upstream_context_init(struct upstream_context *upstream, const struct upstream_config *config,
                           struct buf *why);
void upstream_context_free(struct upstream_context *upstream);

/* Takes up the keys that need no restart. */
void upstream_context_configure(struct upstream_context *upstream,
                                const struct upstream_config *config);

/* Whether it is for a caller with these forwarded headers to bring the upstream's credentials. */
bool upstream_forwards_credentials(const struct upstream_context *upstream, struct span headers);

/* When all are in use, it replaces the one that ends first. */
void pauses_add(struct pauses *pauses, struct span identity, int status, uint64_t seconds,
                uint64_t now_ms);

/* The seconds left, rounded up, and the status that came with them; or 0. */
unsigned pauses_left(const struct pauses *pauses, struct span identity, uint64_t now_ms,
                     int *status);

void upstream_context_hold(struct upstream_context *upstream);
void upstream_context_release(struct upstream_context *upstream);

static inline bool upstream_is_child(const struct upstream_context *upstream)
{
    return upstream->config.url == NULL;
}
