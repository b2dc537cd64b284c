/* Markdown and plain text as JSON. This is the folder's only public header. */
#pragma once

#include "base/buf.h"
#include "normalize/answer.h"

/* Writes `text` as an object: parsed into members if it is a record, or else whole in `_text`. */
enum answer_format text_read(struct buf *out, struct span text);

/* Whether it was written for people to read and edit, rather than as a report of some values. */
bool text_is_document(struct span text);

/* Writes {"_text": text}. */
void text_keep_whole(struct buf *out, struct span text);
