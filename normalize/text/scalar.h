/* From the text of a value to JSON. */
#pragma once

#include "base/buf.h"

/* The text less the backticks or bold marks around the whole of it. */
struct span scalar_strip_markup(struct span text);

/* Writes a literal, a number or a quantity where the text can be nothing else, or a string. */
void scalar_write(struct buf *out, struct span text);

/* The same for the value of a member, whose name may rule out a quantity or a grouped number. */
void scalar_write_member(struct buf *out, struct span name, struct span text);
