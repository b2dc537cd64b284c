/* Stores the result of a query that was cut, so that its cursors have something to read. */
#pragma once

#include "proxy/core/view/response_cache.h"

/* Whether the store has it already. */
bool result_is_stored(struct store *store, const struct cached_response *result);

/* The entry has no key, and lasts as long as the answer `source_id` that it was selected from. NULL
 * if that is gone. Otherwise `done`, which may be NULL, runs once, later, and within a bound even
 * if another process holds the store's lock. It also goes to the shared store if that answer is
 * there, and so is not one that has to stay on this proxy. */
struct result_write *result_write_start(const struct response_cache *cache,
                                        const struct cached_response *result, uint64_t source_id,
                                        struct span endpoint,
                                        void (*done)(void *context, bool is_stored), void *context);

/* Before `done` has run: the write goes on, but `done` will not run. */
void result_write_detach(struct result_write *write);
