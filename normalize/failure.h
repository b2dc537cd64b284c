/* Telling a failure that claims success, and putting any failure into words and a code. */
#pragma once

#include "normalize/document.h"

/* The built-in rules. */
bool failure_shows(const struct document *document);

/* Writes the upstream's own words for the failure, as plain text. Nothing if it has none. */
void failure_message(struct buf *out, const struct document *document);

/* `status` is the HTTP status, and `details` the JSON that came with the message, if any. */
int failure_code(int status, struct span message, struct span details);

/* The code of an envelope that we made ourselves, whose error is final. 0 for anything else. */
int failure_code_of_ours(const struct document *document);
