/* Takes a call from the queue to its reply, or to its cancellation. Nothing here calls back. */
#pragma once

#include "proxy/upstream/upstream_call.h"

void upstream_call_submit(struct upstream_call *call); /* one that is new */
void upstream_call_cancel(struct upstream_call *call);

/* For a set that is zeroed. */
void calls_init(struct upstream_calls *calls, struct bindings *bindings);
void calls_free(struct upstream_calls *calls);

void calls_on_open(struct binding *binding);
void calls_on_down(struct binding *binding, const struct fault *fault);
void calls_stop(struct upstream_calls *calls);
