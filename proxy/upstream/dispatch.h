/* Takes what the upstream says unasked to the one client that it is for, or to none. */
#pragma once

#include "proxy/upstream/binding.h"

/* Who a message is for. Either may be NULL. */
struct addressee {
    struct upstream_call *call;
    struct upstream_session *session;
    bool is_ambiguous;
};

/* A request or a notification. `origin` is as in link_hooks. */
void dispatch(struct route *route, struct errand *origin, const struct rpc_message *message);

/* A route that has only ever had one client leaves no doubt whom a message is for. */
void route_note_client(struct route *route, uint64_t client);

/* Sends a notification on the call's stream, or else on the session's. False if it has neither. */
bool tell(struct addressee to, struct span method, struct span params);

/* Passes on a change without the upstream's subscriptionId; a subscription gets a stand-in. */
void tell_change(const struct upstream_listener *listener, void *context, struct span method,
                 struct span params, bool to_subscription);
