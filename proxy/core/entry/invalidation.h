/* What a call that writes, or a notification of a change, does to stored entries. */
#pragma once

#include "proxy/core/pipeline.h"
#include "proxy/core/policy/registry.h"

#define COMMIT_WAIT_MS 10000

/* Features hear of it, so that other proxies can. */
void invalidate_tag(struct pipeline *pipeline, const struct key *tag);

/* Appends the tags of the entries that a call to this endpoint may change, as an array of struct
 * key. invalidate_for() invalidates them. */
void invalidation_list_tags(const struct pipeline *pipeline, const struct policy *policy,
                            struct buf *tags);
void invalidate_for(struct pipeline *pipeline, const struct policy *policy);

/* Wakes the wait when all invalidations so far are committed, so that after a reply to a write no
 * process can serve what it replaced. */
void invalidation_await(struct pipeline *pipeline, struct wait *wait);

/* Invalidates the lists and resources that a notification's method (a JSON string) is about, or
 * all of them if that is absent. */
void invalidate_methods(struct pipeline *pipeline, struct span notification);
