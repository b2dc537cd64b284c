/* Blanks secrets in text that someone else wrote, before it is logged. */
#pragma once

#include "base/buf.h"
#include "config/string_list.h"

/* Adds `value` to `secrets`, in the forms in which a program is likely to print it. */
void redact_add_secret(struct strings *secrets, struct span value);

/*
 * Writes `text` with "***" in place of each secret. If `is_cut`, the text is only the start of a
 * line, and the beginning of a secret at its end is blanked too.
 */
void redact(struct buf *out, struct span text, bool is_cut, const struct strings *secrets);
