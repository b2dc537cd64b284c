/*
 * Shortens a small envelope for storing, by putting one byte in place of each stretch of text that
 * all envelopes have. Undoing it takes a few copies, where a general compressor would slow a hit.
 */
#pragma once

#include "base/buf.h"

/* False if the text contains the byte that stands for a phrase. JSON never does. */
bool abbreviation_is_possible(struct span text);

void abbreviation_write(struct buf *out, struct span text);
void abbreviation_expand(struct buf *out, struct span abbreviated);
