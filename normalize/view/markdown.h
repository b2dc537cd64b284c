/*
 * JSON values as GitHub-flavoured Markdown. Private to this folder.
 *
 * Every name and string is escaped, so none can become markup, HTML or a line of our own.
 */
#pragma once

#include "base/buf.h"

/* Writes any bytes as text on the current line. */
void markdown_add_text(struct buf *out, struct span text);

/* Writes a value on the current line: a string as its text, anything else as JSON. */
void markdown_add_inline(struct buf *out, struct span value);

/* Leaves a blank line at the end. */
void markdown_end_block(struct buf *out);

/* Writes a value as a list, a table or a paragraph. */
void markdown_add_blocks(struct buf *out, struct span value);

/* The same under a heading, unless the value is absent. */
void markdown_add_section(struct buf *out, const char *heading, struct span value);

/* markdown_envelope.c: all of an envelope but its closing line of figures. */
struct envelope;
void markdown_add_envelope(struct buf *out, const struct envelope *e);
