/* Finds messages in a line of a child's output that also holds other text. No I/O. */
#pragma once

#include "base/buf.h"

/* Writes the messages at either end of `line` to `batch`, as a compact JSON array, if there are
 * any. Returns the text between them. */
struct span extract_messages(struct span line, struct buf *batch);
