/* A watch polls an endpoint, and invalidates a tag when the data changes. */
#pragma once

#include "proxy/core/pipeline.h"

struct watches {
    struct pipeline *pipeline;
    struct settings *settings; /* a reference, for the watches' strings */
    struct watch *items;
    size_t count;

    /* Entries may predate a change that came while we were stopped, so the pipeline holds calls
     * back until each watch has been polled once, or this timer expires. */
    struct timer *first_poll_timer;
};

void watches_start(struct watches *watches, struct pipeline *pipeline, struct settings *settings);
void watches_stop(struct watches *watches);
