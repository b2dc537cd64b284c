/*
 * zstd with a prefix: a text that the reader has already. An entry's answer and original repeat
 * most of its body, so with that as their prefix they take little room.
 *
 * Pure functions, safe on any thread. A span may point into `out` only if that has room already.
 */
#pragma once

#include "base/buf.h"

void compress_against(struct buf *out, struct span bytes, struct span prefix);

/* Only replaces what the prefix has too, so that undoing it is little more than a copy. */
void compress_lightly(struct buf *out, struct span bytes, struct span prefix);

/* False unless it gives exactly `size` bytes. */
bool decompress_against(struct buf *out, struct span compressed, struct span prefix, size_t size);
