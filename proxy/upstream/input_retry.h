/* A legacy client before a modern upstream: each input_required result is put to the client as
 * requests, and the call is sent again with its answers. */
#pragma once

#include "proxy/upstream/upstream_call.h"

/* Calls back. */
void rounds_begin(struct upstream_call *call, struct span result);

/* The client's answer for `key`, a JSON string. An error ends the call. */
void rounds_take(struct upstream_call *call, struct span key, struct span result,
                 struct span error);

/* The params for the next request, written in `scratch`. */
struct span rounds_params(const struct upstream_call *call, struct buf *scratch);
