/*
 * A rope is a message on its way out: short text that it owns, with references to long spans
 * in between. It lives only until it is sent, so it counts no references. {0} is an empty rope.
 */
#pragma once

#include "base/blob.h"

#define ROPE_REFS 4
#define ROPE_PIECES (2 * ROPE_REFS + 1)

struct piece {
    struct span bytes;
    struct blob *owner; /* NULL: whoever needs the bytes later has to copy them */
};

struct rope {
    struct buf text; /* add to it directly */
    size_t ref_count;
    struct {
        size_t at; /* in `text` */
        struct piece piece;
    } refs[ROPE_REFS];
};

/* Appends `bytes`, by reference unless they are short. */
void rope_refer(struct rope *rope, struct span bytes, struct blob *owner);

size_t rope_size(const struct rope *rope);

/* Lists the rope's bytes in order, and returns the count. */
size_t rope_pieces(const struct rope *rope, struct piece pieces[ROPE_PIECES]);

void rope_flatten(struct buf *out, const struct rope *rope);
void rope_free(struct rope *rope);
