/* Finds a failure's message and code. */
#pragma once

#include "normalize/document.h"

/* Writes the upstream's own words for the failure, as plain text. Nothing if it has none. */
void failure_message(struct buf *out, const struct document *document);

/* `status` is the HTTP status, and `details` the JSON that came with the message, if any. */
int failure_code(int status, struct span message, struct span details);

/* The code of an error envelope that this proxy wrote, which is passed on unchanged; else 0. */
int failure_code_of_own_envelope(const struct document *document);
