/* Takes a call from the queue to its reply, or to its cancellation. Nothing here calls back. */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

void upstream_call_submit(struct upstream_call *call); /* one that is new */
void upstream_call_cancel(struct upstream_call *call);

/* For a set that is zeroed. */
void calls_init(struct upstream_calls *calls, struct backends *backends);
void calls_free(struct upstream_calls *calls);

void calls_on_open(struct backend *backend);
void calls_on_down(struct backend *backend, const struct failure *failure);
void calls_stop(struct upstream_calls *calls);
