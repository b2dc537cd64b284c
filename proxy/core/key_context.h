/* What else decides who may share an answer, beside the arguments and the caller's identity. */
#pragma once

#include "proxy/core/call.h"

/* Adds to call->key the members of `_meta` in key_meta, the caller's roots and, with
 * scope = session, its session. A tool call that lacks such a session then bypasses the cache.
 * Returns whether the key has changed. */
bool key_context_add(struct call *call, struct upstream *upstream);
