/* Finding a call's answer in the store. Use these between store_read_begin() and _end(). */
#pragma once

#include "proxy/core/deliver.h"

struct found {
    struct entry entry;
    struct cached_response response; /* so far only its head */
    struct freshness freshness;
};

bool lookup_key(struct found *found, struct core *core, const struct policy *policy,
                const struct key *key, struct generations generations);

/* Leaves `freshness` as for an answer that is fresh. */
bool lookup_id(struct found *found, struct core *core, uint64_t id);

/* Checks the parts that this delivery will read, and returns the record; NULL if it is damaged. */
const struct cached_response *lookup_load(struct found *found, const struct call *call,
                                          const struct delivery *delivery);

/* The delivery of an answer that was found by key. */
struct delivery lookup_delivery(const struct found *found, const struct call *call);

/* Answers the call with what stale_if_error allows, if there is any. Needs no open read. */
bool lookup_serve_stale(struct call *call);
