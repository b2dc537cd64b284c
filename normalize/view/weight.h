/*
 * Weights are counts before rounding. Private to this folder.
 *
 * Tokenizers split a text into pieces (a word, up to three digits, a run of marks) and no token
 * spans two of them. So the weights of two texts add up if they meet between pieces.
 */
#pragma once

#include "normalize/view/tokens.h"

#define TOKEN_WEIGHT 1000

uint64_t weight_of(const struct counter *counter, struct span text);

static inline size_t weight_in_tokens(uint64_t weight)
{
    return (size_t)((weight + TOKEN_WEIGHT - 1) / TOKEN_WEIGHT);
}

/* estimate.c */
uint64_t estimate_weight(enum model model, struct span text);

/* merge.c */
size_t merge_count(const struct vocabulary *vocabulary, struct span text);
