/* Watches poll an endpoint, and move a mark when its data changes. */
#pragma once

#include "proxy/core/call.h"

struct watches {
    struct watch *items;
    size_t count;
    struct settings *settings; /* a reference, for the watches' strings */

    /* Until each has been polled once, or a few seconds have passed, entries may predate a change
     * that came while we were stopped. */
    bool settled;
    struct timer *patience;
};

void watches_start(struct watches *watches, struct core *core);
void watches_stop(struct watches *watches);
