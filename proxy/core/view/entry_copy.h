/* Checked copies of entries. Those of large or popular ones are made on the worker pool, and shared
 * (see response_cache.h). */
#pragma once

#include "proxy/core/view/response_cache.h"

/* As much of a stored entry as is wanted. */
struct entry_range {
    uint64_t id;
    enum entry_depth depth;
    size_t part_count; /* that have to be checked for it */
    size_t size;       /* of the copy */
    bool is_tool;
};

/* `head` has been read from the entry, if that is a tool's. */
struct entry_range entry_range_of(const struct entry *entry, const struct cached_response *head,
                                  enum entry_depth depth, bool is_tool);

/* Turns `head` into a copy for one caller, on the loop. False if the entry is damaged. */
bool entry_copy_now(struct cached_response *head, struct store *store, const struct entry *entry,
                    const struct entry_range *range);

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
