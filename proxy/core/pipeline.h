/* What all calls, flights and features share. call.h has the steps that a call takes through it. */
#pragma once

#include "base/table.h"
#include "proxy/core/hooks.h"
#include "proxy/core/wait.h"

struct pipeline {
    /* Borrowed. The owner sets these before pipeline_init(). */
    struct store *store;
    struct cache *cache;
    struct registry *registry;
    struct upstream *upstream;

    struct hooks hooks;
    struct wait_queue held; /* the calls that a feature has not admitted yet */

    /* Indexed by cache key and generations, so that a call made after an invalidation starts a
     * new flight. */
    struct table flights;
    size_t tool_lists; /* the flights that ask for tools/list */

    bool is_unhealthy; /* the health check's last poll has failed */
    bool is_stopping;  /* no call is held any more */

    /* May be NULL. A feature runs it when it has finished starting, or has read a tool list. */
    void (*on_status)(struct pipeline *pipeline);

    /* May be NULL. Hears each change of a call's or a flight's state. */
    void (*trace)(bool is_flight, unsigned from, unsigned to);
};

void pipeline_init(struct pipeline *pipeline);

/* Frees the features too. */
void pipeline_free(struct pipeline *pipeline);

/* Takes over the feature, which is the first member of a struct on the heap, and returns it. */
struct feature *pipeline_add(struct pipeline *pipeline, struct feature *feature);

void pipeline_configure(struct pipeline *pipeline, struct settings *settings);

/* For a feature that has set or cleared a hook outside of `configure`. */
void pipeline_update_hooks(struct pipeline *pipeline);

/* Takes up the calls that are held, and reports the status. */
void pipeline_wake(struct pipeline *pipeline);

void pipeline_stop(struct pipeline *pipeline);
