/* The cache key of a tool call. It leaves out the id and `_meta`, or no two calls would match. */
#pragma once

#include "proxy/core/call.h"

/*
 * Sets the call's key and runs `next`, or refuses a call whose arguments repeat a name. Large
 * arguments are hashed and compacted in the worker pool: the call is then CALL_HASHING when this
 * returns, and its owner is notified if `next` answers it.
 */
void call_key_make(struct call *call, void (*next)(struct call *call));

/* For a call that ends while it is CALL_HASHING. */
void call_key_cancel(struct call *call);
