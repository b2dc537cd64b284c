/* Exact token counts, by byte-pair encoding. */
#pragma once

#include "base/buf.h"

enum encoding { ENCODING_CL100K, ENCODING_O200K, ENCODING_COUNT };

/* The ranks of a byte-pair encoding. Threads may share it. */
struct vocabulary;

/* Reads the text of a .tiktoken file. If it is invalid, returns NULL and explains in `why`. */
struct vocabulary *vocabulary_new(enum encoding encoding, struct span file, struct buf *why);
void vocabulary_free(struct vocabulary *vocabulary);

size_t vocabulary_count(const struct vocabulary *vocabulary, struct span text);
