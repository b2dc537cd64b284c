/* Moving a position (view.h) to another index of the same string, array or object. */
#pragma once

#include "base/buf.h"
#include "normalize/answer.h"

/*
 * Appends the position of the character, element or member with this index, counted from 0 and
 * from the start of the value. An absent `position` stands for all of `data`. False if the value
 * has no such index; `total` is how many it has.
 */
bool seek_position(struct buf *out, const struct answer *answer, struct span position,
                   uint64_t index, size_t *total);
