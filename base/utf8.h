/* Checking UTF-8. */
#pragma once

#include <stddef.h>

/* The length of the well-formed UTF-8 character at `p`, or 0. */
size_t utf8_length(const char *p, const char *end);
