/* Checked copies of large entries, made on the worker pool and shared (see response_cache.h). */
#pragma once

#include "proxy/core/response_cache.h"

/* The first `part_count` parts of a stored entry. */
struct entry_range {
    uint64_t id;
    size_t part_count;
    size_t size; /* of those parts */
    bool is_tool;
};

/* The copy, or NULL. */
const struct cached_response *entry_copy_find(struct response_cache *cache,
                                              const struct entry_range *range);

/* For a caller that found no copy and reads the store itself: makes one if that keeps happening. */
void entry_copy_note_demand(struct response_cache *cache, const struct entry_range *range);

/* For a caller that found no copy and waits for one. The waiter gets NULL if the entry turns out to
 * be damaged or gone. False if max_memory has no room for the copy. */
bool entry_copy_await(struct response_cache *cache, const struct entry_range *range,
                      struct response_waiter *waiter);
