/*
 * A relay passes on a request that is no tool call. Lists and resources are cached as their ttlMs
 * and cacheScope allow, and the last description and tool list stand in while the upstream is down.
 */
#pragma once

#include "base/key.h"
#include "proxy/upstream/upstream.h"

struct core;

struct passthrough {
    /* The owner sets these, and keeps what they borrow until `done` or relay_abandon(). */
    struct caller caller;
    struct span method; /* plain text */
    struct span params;
    bool refresh;
    const struct upstream_listener *listener; /* may be NULL */
    void *context;                            /* for the listener */

    /* Runs once, perhaps inside relay_start(), and may free the relay. */
    void (*done)(struct passthrough *passthrough, const struct upstream_reply *reply);

    /* For `done` to read. */
    bool from_cache;
    uint64_t age_ms;
    int64_t ttl_ms; /* what is left of it; negative for a stand-in */

    struct core *core;
    const struct cacheable *cacheable;
    struct upstream_call *call;
    struct storing *storing; /* while its result is being stored */
    struct timer *timer;
    uint64_t stamp;
};

void passthrough_start(struct core *core, struct passthrough *passthrough);
void passthrough_abandon(struct passthrough *passthrough);

/* Whether results of this method carry ttlMs and cacheScope. */
bool passthrough_has_cache_hints(struct span method);

/* Ends the cached results that a change notification (a JSON string) is about; absent: all. */
void passthrough_note_change(struct core *core, struct span notification);

/* The cursor of the page after this one, as JSON; absent on the last. */
struct span passthrough_next_cursor(struct span result);
