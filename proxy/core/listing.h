/* A listing reads all pages of one caller's tool list from the upstream. */
#pragma once

#include "proxy/core/call.h"

struct listing {
    /* The owner sets these. `done` runs once, later, and may free the listing. It gets the tools as
     * one JSON array, or else the reply that failed; both are valid until it returns. */
    enum call_origin origin;
    void (*done)(struct listing *listing, struct span tools, const struct upstream_reply *failure);

    /* For `done` to read. */
    struct buf headers;
    bool is_fallback; /* the upstream failed, and this is the list that it last gave */

    struct call call;
    struct buf params, tools;
    unsigned pages;
};

/* `headers` is the caller's identity, and is copied. */
void listing_start(struct pipeline *pipeline, struct listing *listing, struct span headers);
void listing_cancel(struct listing *listing);
