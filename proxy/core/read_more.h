/* Serves a call that has the argument `cursor` from the stored answer that the cursor names. */
#pragma once

#include "proxy/core/shared_cursor.h"

/* With SELECT_NOTHING, the call gets the next page. */
void read_more_serve(struct cache *cache, const struct registry *registry, struct call *call,
                     const struct selector *selector, cursor_retry_fn *retry);
