/* Markdown and plain text as JSON. This is all that the folder offers to the rest. */
#pragma once

#include "base/buf.h"
#include "normalize/answer.h"

/*
 * JSON nested deeper than this is kept as text. The room left below JS_DEPTH_MAX is for what goes
 * around it: sections and lists, the envelope, a JSON-RPC reply.
 */
#define DATA_DEPTH_MAX 400

/* Writes the object that `text` stands for: its records if it has them, and else itself, whole. */
enum answer_format text_read(struct buf *out, struct span text);

/* Writes {"_text": text}. */
void text_keep_whole(struct buf *out, struct span text);
