/*
 * Gathers one message from pieces. Past its limit the bytes are dropped as they come, and only the
 * top-level "id" is kept, so that the one call it belongs to can be failed. {0} is empty.
 */
#pragma once

#include "base/buf.h"

struct gather {
    struct buf bytes;
    struct skim *skim; /* set once the limit is passed */
};

void gather_add(struct gather *gather, struct span piece, size_t limit);

static inline bool gather_overflowed(const struct gather *gather)
{
    return gather->skim != NULL;
}

/* Of a message that overflowed: its id as JSON, or absent; and whether it has a method. */
struct span gather_id(const struct gather *gather);
bool gather_has_method(const struct gather *gather);

/* Makes it empty, ready for the next message. */
void gather_reset(struct gather *gather);
void gather_free(struct gather *gather);
