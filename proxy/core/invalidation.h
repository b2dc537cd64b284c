/* What a call that writes, or a notification of a change, does to stored entries. */
#pragma once

#include "proxy/core/lookup.h"

/* On this proxy and, if there is one, in its fleet. */
void invalidate_tag(struct cache *cache, const struct key *tag);

/* Invalidates the entries that a call to this endpoint may change. A call does so as it begins and
 * again as it ends, since a read in between may have seen either state. */
void invalidate_for(struct cache *cache, const struct registry *registry,
                    const struct policy *policy);

/* Holds back the call's `done` until all invalidations so far are committed, and applied by the
 * fleet, so that after a reply to a write no process can serve what it replaced. The wait has a
 * bound. */
void invalidation_await(struct cache *cache, struct call *call);
void invalidation_stop_awaiting(struct call *call);

/* Invalidates the lists and resources that a notification's method (a JSON string) is about, or
 * all of them if that is absent. */
void invalidate_methods(struct store *store, const struct registry *registry,
                        struct span notification);
