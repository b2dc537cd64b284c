/* Keeps what a caller hands in. */
#pragma once

#include "proxy/upstream/upstream.h"

/*
 * Copies the caller's spans and `others` into the empty buffer `bytes`, and points them there. JSON
 * is compacted, since a child takes one message a line. The first of `others` is plain text.
 */
void copy_spans(struct buf *bytes, struct caller *caller, struct span *const *others, size_t count);

/* A compact copy of JSON; empty if that is absent. */
struct blob *copy_json(struct span json);
