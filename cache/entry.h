/* One stored answer: when it came, how long it is kept, and parts that are opaque to the store. */
#pragma once

#include "base/span.h"
#include "cache/freshness.h"

#define ENTRY_PARTS 5
#define TAG_ID_SIZE 8 /* the first bytes of a tag's name */

struct entry {
    uint64_t id;          /* random, not 0; finds this very answer even after it was replaced */
    struct moment stored; /* when the upstream answered */
    struct generations generations;
    uint64_t ttl_ms;   /* as it was then; the store only shows it in listings */
    uint64_t serve_ms; /* the longest that it can be served by key, stale windows included */
    uint64_t keep_ms;  /* the longest that it can be found by id; at least serve_ms */
    struct span endpoint;
    struct span tags;                /* from store_note_tags(), or absent */
    struct span parts[ENTRY_PARTS];  /* after a lookup, unchecked: read them with entry_part() */
    uint64_t checksums[ENTRY_PARTS]; /* set by a lookup */
    uint64_t next_purge;             /* store_next_purge() when the call began, or 0; not stored */
    uint64_t source_id; /* of the entry that this one was computed from, or 0; not stored */
    bool is_format_1;   /* set by a lookup: the parts are laid out as that format had them */
};
