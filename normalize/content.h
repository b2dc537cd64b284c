/* The parts of an MCP tool result. */
#pragma once

#include "base/buf.h"

struct content {
    struct buf text; /* every text block, joined by newlines */
    struct buf ends; /* a size_t for each: where it ends in `text` */
    size_t count;
    struct buf blocks; /* the other blocks as a compact array; empty if there are none */
    struct buf layout; /* see struct answer; empty if plain text comes first and the rest after */
    struct span structured; /* structuredContent, in the result, less a {"result": X} wrapper */
    struct span wrapped;    /* the same with its wrapper */
    bool is_error;
    bool is_guessed;  /* the result had no `content`, and `structured` is whatever it did have */
    struct buf stray; /* holds that */
};

void content_read(struct content *content, struct span result);
void content_free(struct content *content);

/* The text of one block. */
struct span content_text(const struct content *content, size_t index);

/* Whether the text is anything but structuredContent written out. */
bool content_text_differs(const struct content *content);

/* Writes the text blocks that repeat no part of `structured`, which is compact, joined by newlines.
 */
void content_add_own_text(struct buf *out, const struct content *content, struct span structured);
