/* Tells a `Key: value` line from a sentence that happens to contain a colon. */
#pragma once

#include "normalize/text/block.h"

/* Makes the block a pair or a label if its `line` is one, and else leaves it alone. */
void pair_split(struct block *block);
