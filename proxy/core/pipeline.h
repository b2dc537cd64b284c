/*
 * The steps that every call takes, whichever frontend it came from:
 *
 *   policy ─► startup queue? ─► key ─► cached_fetch.h ─► deliver.h
 */
#pragma once

#include "proxy/core/flight.h"
#include "proxy/core/startup_queue.h"

struct pipeline {
    struct registry *registry;
    struct flights flights;
    struct startup_queue queue;

    /* Asked if a tool is not in the registry, or if this caller's own list may say more of it. True
     * if a new tool list is on its way; the call then waits for pipeline_wake(). */
    bool (*find_tools)(void *context, const struct caller *caller, bool is_listed);

    /* Reads the tool list again, as this caller. pipeline_wake() follows. */
    void (*reload_tools)(void *context, const struct caller *caller);
    void *context;

    /* May be NULL. Hears of each call to an endpoint with keep_warm that we could make again. */
    void (*on_demand)(void *context, const struct call *call);
    void *demand_context;

    struct timer *roots_timer; /* wakes the calls that wait for new roots to take effect */

    bool awaits_watches; /* calls that depend on a watch have to wait for its first poll */
    bool awaits_fleet;   /* all calls wait until it has caught up with the fleet, or is alone */
    bool is_stopping;    /* no call waits any more */
};

/* Borrows all three. */
void pipeline_init(struct pipeline *pipeline, struct registry *registry, struct cache *cache,
                   struct upstream *upstream);
void pipeline_free(struct pipeline *pipeline);

/* Takes up the calls in the startup queue again. */
void pipeline_wake(struct pipeline *pipeline);

/* Returns true if the call is answered at once, as a hit or a refusal is; `done` then never runs.
 * Otherwise `done` runs later. */
bool call_start(struct pipeline *pipeline, struct call *call);

/* Every call that was started is ended once. This releases its answer or, if it has none yet,
 * stops waiting for one. It runs no callback. */
void call_end(struct call *call);
