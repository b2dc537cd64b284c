/* Moving a position (view.h) to another place in the same string, array or object. */
#pragma once

#include "base/buf.h"
#include "normalize/answer.h"

struct seek {
    bool has_offset;
    uint64_t offset; /* a character, element or member, counted from 0 at the start of the value */
    uint64_t line;   /* or else a line, counted from 1. With neither, the position stays */
    uint64_t lines;  /* the most lines to show, or 0 */
};

/*
 * Appends the new position. An absent `position` stands for the start of `data`. False, with a
 * sentence for the caller in `why`, if the value has no such place.
 */
bool seek_position(struct buf *out, const struct answer *answer, struct span position,
                   const struct seek *seek, struct buf *why);
