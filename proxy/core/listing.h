/* A listing reads all pages of one caller's tool list. */
#pragma once

#include "proxy/core/passthrough.h"

struct listing {
    /*
     * Runs once, perhaps inside listing_start(), and may free the listing. It gets the upstream's
     * tools as one JSON array, or else the reply that failed; both die when it returns.
     */
    void (*done)(struct listing *listing, struct span tools, const struct upstream_reply *failure);

    struct passthrough passthrough;
    struct buf headers, params, tools;
    unsigned pages;
};

/* `headers` is the caller's identity, and is copied. */
void listing_start(struct core *core, struct listing *listing, struct span headers);
void listing_abandon(struct listing *listing);
