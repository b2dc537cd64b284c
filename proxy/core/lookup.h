/* Reading a call's answer from the store. What leaves this module is a copy, never the map. */
#pragma once

#include "proxy/core/deliver.h"
#include "proxy/core/view/entry_copy.h"

/* Where stored answers are read from. */
struct cache {
    struct store *store;
    struct response_cache responses;
    struct shared_tier *shared; /* NULL without `shared_url` */
    struct read_counts read_counts;
};

/* An entry that was found. It points into the store, so it is valid until store_read_end(). */
struct found {
    struct entry entry;
    struct cached_response head; /* only the fields of a tool's PART_HEAD are set */
    struct freshness freshness;
};

/* Use these four between store_read_begin() and store_read_end(). */

bool lookup_key(struct found *found, struct store *store, const struct policy *policy,
                const struct key *key, struct generations generations);

/* The entry counts as fresh, whatever its age. */
bool lookup_id(struct found *found, struct store *store, uint64_t id);

/* How an entry that was found by key is to be delivered. */
struct delivery lookup_delivery(struct cache *cache, const struct found *found,
                                const struct call *call);

/* Checks and copies the parts that the call needs, and delivers them. False if they are damaged.
 * Large ones are read later, on the worker pool: see `on_unreadable`. */
bool lookup_deliver(struct cache *cache, const struct found *found, struct call *call,
                    const struct delivery *delivery);

/* Delivers what may be served when the upstream fails, if there is any: an answer within
 * stale_if_error, or the last result of a method that has a fallback. */
bool lookup_deliver_stale(struct cache *cache, struct call *call);

bool lookup_has_fallback(struct cache *cache, const struct call *call);
