/* Checking UTF-8. */
#pragma once

#include "base/span.h"

/* The length of the well-formed UTF-8 character at `p`, or 0. */
size_t utf8_length(const char *p, const char *end);

/* How many bytes at the start of the text are well-formed. */
size_t utf8_valid_size(struct span text);
