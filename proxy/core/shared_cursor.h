/* A cursor that another proxy of the fleet gave: its answer is first copied to the local store. */
#pragma once

#include "proxy/core/lookup.h"

typedef void cursor_retry_fn(struct cache *cache, const struct registry *registry,
                             struct call *call);

/* False if there is no shared store to ask, or if this call has asked it already. Otherwise the
 * call waits, and is passed to `retry` within a bound, whether or not the answer was found. */
bool shared_cursor_fetch(struct cache *cache, const struct registry *registry, struct call *call,
                         uint64_t answer_id, cursor_retry_fn *retry);

void shared_cursor_cancel(struct call *call);
