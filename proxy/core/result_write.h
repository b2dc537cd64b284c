/* Stores the result of a query that was cut, so that its cursors have something to read. */
#pragma once

#include "cache/store.h"
#include "proxy/core/cached_response.h"

/* Whether the store has it already. */
bool result_is_stored(struct store *store, const struct cached_response *result);

/* The entry has no key, and lasts as long as the answer `source_id` that it was selected from. NULL
 * if that is gone. Otherwise `done`, which may be NULL, runs once, later, and within a bound even
 * if another process holds the store's lock. */
struct result_write *result_write_start(struct store *store, const struct cached_response *result,
                                        uint64_t source_id, struct span endpoint,
                                        void (*done)(void *context, bool is_stored), void *context);

/* Before `done` has run: the write goes on, but `done` will not run. */
void result_write_detach(struct result_write *write);
