/* What a view needs to know of an answer's content blocks. */
#pragma once

#include "normalize/answer.h"
#include "normalize/view/tokens.h"

/* The JSON string that a model reads in a text block or an embedded text resource, or absent. */
struct span block_text(struct span block);

/* The tokens of the text in an array of blocks. SIZE_MAX if that is more than `limit`. */
size_t blocks_tokens(struct span blocks, const struct counter *counter, size_t limit);

/* Writes the array of those blocks that hold text. Nothing if there are none. */
void blocks_add_text_resources(struct buf *out, struct span blocks);

/* Puts the files that were moved into blocks back in their strings, and drops those blocks. False
 * if there are none. The answer then borrows `storage`, which the caller frees either way. */
bool blocks_restore_files(struct answer *answer, struct buf *storage);

/* The annotations that all text blocks in meta.layout share, or absent. */
struct span layout_shared_annotations(struct span layout);

/* How many blocks an element of meta.layout stands for. */
size_t layout_run_length(struct span run);

/* Whether meta.layout has one text block for each string in the array `texts`. */
bool layout_fits_texts(struct span layout, struct span texts);
