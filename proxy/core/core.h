/* The core: what all faces share. It knows no transport. */
#pragma once

#include <uv.h>

#include "cache/store.h"
#include "proxy/core/flight.h"
#include "proxy/core/sendfile_cache.h"
#include "proxy/core/startup_queue.h"
#include "proxy/core/watch.h"

struct core {
    struct settings *settings;
    struct settings *launched; /* the first, which still hold for what only a restart changes */
    struct store *store;
    struct upstream *upstream;
    struct registry registry;
    struct startup_queue startup_queue;
    struct flights flights;
    struct watches watches;
    struct sendfile_cache sendfile_cache;
    uint64_t started_ms; /* loop time */
    bool has_been_usable, stopping;

    /* May be NULL. Runs when the upstream's health changes, and when a tool list has been read. */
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

/* Fails the calls that are left and stops the upstream; then `on_stopped` runs. */
void core_stop(struct core *core);

/* After that, once the faces are gone. It runs the loop until every handle has closed. */
void core_free(struct core *core);

/* A key for signing, which is the same after a restart and differs by purpose and identity. */
struct key core_signing_key(const struct core *core, const char *purpose, struct span identity);
