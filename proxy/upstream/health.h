/* Whether the upstream is usable, judged by the home route and by what any call meets. */
#pragma once

#include "proxy/upstream/connection/connection.h"

struct health {
    bool usable;
    enum dialect dialect; /* of the home route's last opening */
    struct buf name, version, problem;
    struct errand heartbeat;
    struct timer *timer;
};

void health_init(struct upstream *upstream);
void health_free(struct health *health);

void health_home_opened(struct upstream *upstream);
void health_home_down(struct upstream *upstream, const struct fault *fault);

/* Any link has heard from the upstream (NULL), or could not reach it. */
void health_contact(struct upstream *upstream, const struct link *link, const struct fault *fault);
