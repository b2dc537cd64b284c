/*
 * A route is a link with those who use it. A child has one for everybody. At a URL, a legacy
 * session has its own unless the upstream is stateless, and other callers share one with those of
 * the same identity and capabilities.
 */
#pragma once

#include "proxy/upstream/subscriptions.h"

struct route {
    struct upstream *upstream;
    struct link link;
    struct feed feed;
    struct upstream_session *owner; /* while that lives, if the route is a session's own */
    bool is_private;

    TAILQ_HEAD(route_calls, upstream_call) calls; /* past the queue, oldest first */
    size_t abandoned;                             /* among them */
    TAILQ_HEAD(, ask) asks;
    size_t ask_count;
    uint64_t first_client; /* 0 until there is one */
    bool had_several;
    bool lacks_roots; /* it asked for them while no client was listening */
    int severity; /* that a legacy upstream is to log from; SEVERITY_NONE: it has not been told */

    /* Private. */
    size_t references;
    struct buf terms; /* the bytes behind the link's terms; the first of them are the key */
    struct table_node node;
    LIST_ENTRY(route) entry;
    TAILQ_ENTRY(route) unused_entry;
    struct timer *expiry;
};

/* Each gives a reference. The caller's spans must be compact. */
struct route *route_shared(struct upstream *upstream, const struct caller *caller);
struct route *route_for_session(struct upstream *upstream, const struct caller *caller,
                                struct span version);

struct route *route_ref(struct route *route);

/* Never frees at once, so that any callback may let go. */
void route_unref(struct route *route);

/* Has a legacy upstream send log messages of this severity, also after it restarts. */
void route_want_logs(struct route *route, int severity);

void routes_reset_others(struct upstream *upstream, const struct fault *fault);
void routes_free(struct upstream *upstream);
