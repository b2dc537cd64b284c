/* Stores the result of a query that was cut, so that its cursors have something to read. */
#pragma once

#include "proxy/core/view/response_cache.h"
#include "proxy/core/wait.h"

/* Whether the store has it already. */
bool result_is_stored(struct store *store, const struct cached_response *result);

/* The entry has no key, and lasts as long as the answer `source_id` that it was selected from.
 * False if that is gone. Otherwise `wait`, which may be NULL, waits for the write. */
bool result_write_start(const struct response_cache *cache, const struct cached_response *result,
                        uint64_t source_id, struct span endpoint, struct wait *wait);
