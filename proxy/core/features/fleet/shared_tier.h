/*
 * Ties the local store to the fleet (proxy/fleet): the others' events are applied to it, and ours
 * are published. Calls are held until it has caught up with the fleet, or is alone.
 */
#pragma once

#include "config/config.h"
#include "proxy/core/pipeline.h"
#include "proxy/core/wait.h"
#include "proxy/fleet/fleet.h"

struct shared_tier *shared_tier_add(struct pipeline *pipeline, const struct cache_config *config);

struct fleet *shared_tier_fleet(const struct shared_tier *tier);

/* Has the others apply an event. Applying it here is up to the caller. It runs no callback. */
void shared_tier_publish(struct shared_tier *tier, const struct fleet_event *event);

/* The same, and has the barrier wait, for a bounded time, until they have applied it. */
void shared_tier_announce(struct shared_tier *tier, const struct fleet_event *event,
                          struct barrier *barrier);
