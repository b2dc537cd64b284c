/* How many tokens a text is for a model. Pure functions, safe on any thread. */
#pragma once

#include "base/buf.h"

enum model {
    MODEL_CLAUDE,
    MODEL_GPT_35,
    MODEL_GPT_4,
    MODEL_GPT_4O,
    MODEL_MISTRAL,
    MODEL_LLAMA,
    MODEL_GEMINI,
};

/* Finds the family of a name such as gpt-4o-2024-08-06. If there is none, `why` gains a message
 * that lists the known ones. */
bool model_find(struct span name, enum model *model, struct buf *why);

enum encoding { ENCODING_CL100K, ENCODING_O200K, ENCODING_COUNT };

/* The ranks of a byte-pair encoding. Threads may share it. */
struct vocabulary;

/* Reads the text of a .tiktoken file. NULL if it is none; `why` then gains the line and cause. */
struct vocabulary *vocabulary_new(enum encoding encoding, struct span file, struct buf *why);
void vocabulary_free(struct vocabulary *vocabulary);

struct counter {
    enum model model;
    struct vocabulary *vocabularies[ENCODING_COUNT]; /* borrowed; NULL where there is none */
};

/* Exact if the counter has the model's vocabulary, and else an estimate. */
size_t tokens_count(const struct counter *counter, struct span text);
