/* Builds the parts that all frontends share, connects them, and stops them in order. */
#pragma once

#include <uv.h>

#include "proxy/core/call.h"
#include "proxy/core/watch_status.h"
#include "proxy/fleet/fleet.h"

struct core {
    struct settings *settings;
    struct settings *launched; /* the first, which still hold for what only a restart changes */
    struct cache cache;
    struct upstream *upstream;
    struct registry registry;
    struct clients clients;
    struct pipeline pipeline;
    struct features *features;
    uint64_t started_ms; /* loop time */
    bool is_usable, has_been_usable;
    struct incident refused_reload; /* until a reload succeeds */

    /* May be NULL. Runs when the upstream becomes usable or stops being so, when a tool list
     * has been read, and when the watches or the fleet have started. */
    void (*on_status)(void *context);
    void (*on_stopped)(void *context);
    void *context;

    uv_async_t store_wakeup;
};

/* Takes over the reference to the settings. On failure it logs why and returns NULL, and the loop
 * has handles to close. */
struct core *core_new(struct settings *settings);

/* Takes over the reference. What needs a restart stays as it was. */
void core_reconfigure(struct core *core, struct settings *settings);

/* Whether calls can be passed on. */
bool core_is_ready(const struct core *core);

/* Whether the first attempt to read the tool list has ended. */
bool core_has_listed(const struct core *core);

/* NULL past the last watch. */
const struct watch_status *core_watch(const struct core *core, size_t index);

/* NULL without `shared_url`. */
struct fleet *core_fleet(const struct core *core);

/* Has the other proxies of the fleet apply an event. */
void core_publish(struct core *core, const struct fleet_event *event);

/* Fails the calls that are left and stops the upstream; then `on_stopped` runs. */
void core_stop(struct core *core);

/* After that, once the frontends are gone. It runs the loop until every handle has closed. */
void core_free(struct core *core);
