/* Finding an entry in the store. Use these between store_read_begin() and store_read_end(). */
#pragma once

#include "proxy/core/call_request.h"

/* An entry that was found. It points into the store, so it is valid until store_read_end(). */
struct found {
    struct entry entry;
    struct cached_response head; /* see cached_response_read_head() */
    struct freshness freshness;
};

bool lookup_key(struct found *found, struct store *store, const struct policy *policy,
                const struct key *key, struct generations generations);

/* The entry counts as fresh, whatever its age. */
bool lookup_id(struct found *found, struct store *store, uint64_t id);

/* Finds what may be served when the upstream fails: an answer within stale_if_error, or the last
 * result of a method that has a fallback. */
bool lookup_stale(struct found *found, struct store *store, const struct request *request);
