/* What merge.c needs of a vocabulary. Private to this folder. */
#pragma once

#include <pcre2.h>

#include "normalize/view/tokens.h"

#define RANK_NONE UINT32_MAX

/* The rank of the token with these bytes, or RANK_NONE. Every single byte has one. */
uint32_t vocabulary_rank(const struct vocabulary *vocabulary, struct span bytes);

/* Matches the next piece of valid UTF-8. */
const pcre2_code *vocabulary_splitter(const struct vocabulary *vocabulary);
