/* How many tokens a text is for a model. Pure functions, safe on any thread. */
#pragma once

#include "normalize/view/vocabulary.h"

enum model {
    MODEL_CLAUDE,
    MODEL_GPT_35,
    MODEL_GPT_4,
    MODEL_GPT_4O,
    MODEL_MISTRAL,
    MODEL_LLAMA,
    MODEL_GEMINI,
};

/* Finds the family of a name such as gpt-4o-2024-08-06. If there is none, appends to `why` a
 * message that lists the known ones. */
bool model_find(struct span name, enum model *model, struct buf *why);

struct counter {
    enum model model;
    struct vocabulary *vocabularies[ENCODING_COUNT]; /* borrowed; NULL where there is none */
};

/* Exact if the counter has the model's vocabulary, and else an estimate. */
size_t tokens_count(const struct counter *counter, struct span text);

#define TOKEN_BYTES_MAX 128 /* the longest token of either encoding */

/* The same, or some number above `limit` if the text is too long to be worth counting. */
static inline size_t tokens_count_up_to(const struct counter *counter, struct span text,
                                        size_t limit)
{
    return text.n / TOKEN_BYTES_MAX > limit ? limit + 1 : tokens_count(counter, text);
}

/*
 * A weight is a count before rounding, in thousandths of a token. Tokenizers split a text into
 * pieces (a word, up to three digits, a run of punctuation) and no token spans two pieces. So the
 * weights of two texts add up if they are joined at a boundary between pieces.
 */
#define TOKEN_WEIGHT 1000

uint64_t tokens_weight(const struct counter *counter, struct span text);

/* estimate.c: the weight without a vocabulary. */
uint64_t tokens_estimate_weight(enum model model, struct span text);

static inline size_t weight_in_tokens(uint64_t weight)
{
    return (size_t)((weight + TOKEN_WEIGHT - 1) / TOKEN_WEIGHT);
}
