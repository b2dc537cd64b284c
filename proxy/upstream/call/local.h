/* The methods that are answered here, since their meaning depends on the pairing of eras. */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/* Whether the call asks no work of the upstream, and so needs no room under max_concurrent. */
bool local_needs_no_slot(const struct upstream_call *call);

/* With the connection open. False if the call is to be sent as it is. */
bool local_serve(struct upstream_call *call);

/* The connection is down. True if the call continues: a subscription works once it is back. */
bool local_survives_outage(struct upstream_call *call, const struct failure *failure);

/* The upstream has replied. True if another reply has been put in its place. */
bool local_rewrite(struct upstream_call *call, const struct upstream_reply *reply);

/* Continues the calls that waited for a backend's subscriptions. */
void local_on_subscriptions(struct subscriptions *subs);
