/*
 * Attachments are the content blocks that are not text. Their base64 costs a model many tokens and
 * tells it nothing, so the envelope refers to them and never repeats them.
 */
#pragma once

#include "base/buf.h"

/* Adds to `blocks`, a compact array or empty, the binary blocks that only `structured` holds. */
void attachments_add_from(struct buf *blocks, struct span structured);

/* Adds a block for each string of `json` that is a whole file in base64, and that no block has. */
void attachments_add_files(struct buf *blocks, struct span json);

/* In the strings of `json`, replaces the base64 of the Nth block with "[attachment N]". */
void attachments_refer_to(struct span blocks, struct buf *json);
