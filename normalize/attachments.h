/*
 * Attachments are the content blocks that are not text. Their base64 costs a model many tokens and
 * tells it nothing, so the envelope refers to them and never repeats them.
 */
#pragma once

#include "base/buf.h"

/* Adds to `blocks`, a compact array or empty, the binary blocks that only `structured` holds. */
void attachments_add_from(struct buf *blocks, struct span structured);

/* In the strings of `json`, replaces the base64 of the Nth block with "[attachment N]". */
void attachments_refer_to(struct span blocks, struct buf *json);
