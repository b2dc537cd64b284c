/* Percent-encoding, as paths, queries and fragments use it. */
#pragma once

#include "base/buf.h"

/* A "%" without two hex digits after it stands for itself, as it does in browsers. */
void url_decode(struct buf *out, struct span text);

/* The same for a name or value of a query, where "+" is a space. */
void url_decode_query(struct buf *out, struct span text);

/* Writes `text` as one segment of a path. */
void url_encode(struct buf *out, struct span text);
