/*
 * Ties the local store to the fleet (proxy/fleet): the others' events are applied to it, and ours
 * are published. There is a tier only with `shared_url`. No function here runs a callback, except
 * for shared_tier_stop().
 */
#pragma once

#include "proxy/core/policy/registry.h"
#include "proxy/fleet/fleet.h"

struct shared_tier {
    struct fleet *fleet;

    /* Set by the owner. The first runs when the first attempt to join has ended, and the second
     * when another proxy's watch with this tag has seen a change. */
    void (*on_started)(void *context);
    void (*on_watch)(void *context, const struct key *tag);
    void *context;

    /* Private. */
    struct store *store;
    const struct registry *registry;
    struct buf observations;      /* what each watch saw last */
    struct fleet_position saving; /* the last that was given to the store */
    bool has_started, is_saving, has_unpublished;
    unsigned purges; /* under way */
};

/* Borrows the store and the registry. */
struct shared_tier *shared_tier_new(struct store *store, const struct registry *registry,
                                    const struct cache_config *config);

/* These two accept NULL. The second comes after store_close(). */
void shared_tier_stop(struct shared_tier *tier);
void shared_tier_free(struct shared_tier *tier);

/* Has the others apply an event. Applying it here is up to the caller. */
void shared_tier_publish(struct shared_tier *tier, const struct fleet_event *event);

/* Notes what a watch saw, and publishes that if it is a change for this proxy. */
void shared_tier_observe(struct shared_tier *tier, const struct key *tag, const struct key *seen,
                         bool is_change);

/* A call's key in the shared store. It includes what the endpoint's watches saw last, so that a
 * proxy whose node is a block behind shares nothing with those that are ahead. */
struct key shared_tier_key(const struct shared_tier *tier, const struct policy *policy,
                           const struct key *key);
