/* The methods that are answered here, since their meaning depends on the pairing of eras. */
#pragma once

#include "proxy/upstream/upstream_call.h"

/* Whether the call asks no work of the upstream, and so needs no room under max_concurrent. */
bool local_is_free(const struct upstream_call *call);

/* With the link open. False if the call is to be sent as it is. */
bool local_serve(struct upstream_call *call);

/* The link is down. True if the call goes on all the same: a subscription works once it is back. */
bool local_outlasts(struct upstream_call *call, const struct fault *fault);

/* The upstream has replied. True if another reply has been put in its place. */
bool local_rewrite(struct upstream_call *call, const struct upstream_reply *reply);

/* Of subscriptions/listen: sends the acknowledgment; and replies with the closing result. */
void local_acknowledge(struct upstream_call *call);
void local_close(struct upstream_call *call);

/* Moves on the calls that waited for the route's feed. */
void calls_on_feed_progress(struct route *route);
