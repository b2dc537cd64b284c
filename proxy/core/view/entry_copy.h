/* Checked copies of large or popular entries, made on the worker pool and shared (see
 * response_cache.h). */
#pragma once

#include "proxy/core/view/response_cache.h"

/* The first `part_count` parts of a stored entry. */
struct entry_range {
    uint64_t id;
    size_t part_count;
    size_t size; /* of those parts */
    bool is_tool, is_packed;
};

/* How often small entries have been read. Those that share a slot reset each other's count. */
struct read_counts {
    struct read_count {
        uint64_t id, reads;
    } slots[1024];
};

/* Counts a read of a small entry. True once it has been read so often that a shared copy is likely
 * to save more than it costs to make. */
bool entry_copy_count_read(struct read_counts *counts, uint64_t id);

/* The copy, or NULL. */
const struct cached_response *entry_copy_find(struct response_cache *cache,
                                              const struct entry_range *range);

/* For a caller that found no copy and reads the store itself: makes one if that keeps happening. */
void entry_copy_note_demand(struct response_cache *cache, const struct entry_range *range);

/* For a caller that found no copy and waits for one. The waiter gets NULL if the entry turns out to
 * be damaged or gone. False if max_memory has no room for the copy. */
bool entry_copy_await(struct response_cache *cache, const struct entry_range *range,
                      struct response_waiter *waiter);
