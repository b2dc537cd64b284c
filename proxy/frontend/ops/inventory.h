/* Stored entries as an operator sees them, through the `cache` command and at /-/cache. Pure
 * functions, safe on any thread. */
#pragma once

#include "cache/frame.h"

#define KEY_RULE "a key is 12 to 64 hexadecimal digits, as `cache list` and Cache-Status give it"

struct inventory_item {
    char *endpoint; /* owned */
    struct key key;
    uint64_t id;
    bool listed; /* false if only a cursor can reach it */
    bool expired;
    uint64_t bytes, stored_ms, age_ms, ttl_ms; /* age_ms is UINT64_MAX if it cannot be known */
};

/* {0} is empty. */
struct inventory {
    struct inventory_item *items; /* owned */
    size_t count, capacity;
};

bool inventory_is_key(const char *text);

/* For scan.h's `visit`. */
void inventory_add(void *inventory, const struct frame *frame);

/* By endpoint, then youngest first. */
void inventory_sort(struct inventory *inventory);

/* The first listed item, or NULL. */
const struct inventory_item *inventory_first(const struct inventory *inventory);

/* Writes the listed items as a JSON array. */
void inventory_write(struct buf *out, const struct inventory *inventory);

void inventory_free(struct inventory *inventory);

/* What `cache show` prints of one entry. */
struct entry_details {
    const char *state;             /* fresh, stale, expired or invalidated */
    struct buf envelope, original; /* each is JSON: a string if it was other text, null if absent */
};

/* The entry's parts must be verified copies. */
struct entry_details entry_details_of(const struct entry *entry, bool is_invalidated);

void entry_details_write(struct buf *out, const struct inventory_item *item,
                         const struct entry_details *details);
void entry_details_free(struct entry_details *details);
