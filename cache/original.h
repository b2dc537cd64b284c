/*
 * The upstream's answer exactly as it came. It is stored compressed, with another part of the same
 * entry as zstd's prefix. That part holds nearly the same text, so the original takes little room.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include "base/buf.h"

struct original {
    struct span bytes; /* an MCP result, a JSON-RPC error object, or a REST bridge's body */
    int status;        /* the HTTP status of a body; else 0 */
};

/* Neither span may point into `out`. */
void original_compress(struct buf *out, struct span bytes, struct span prefix);

/* False unless it gives exactly `size` bytes. */
bool original_decompress(struct buf *out, struct span compressed, struct span prefix, size_t size);

/*
 * Writes the members of the original as an MCP tool result, without braces, and returns its
 * `_meta`. That and `resultType` are left out, since each reply has its own. So are the members
 * that an envelope replaces, unless `with_content`.
 */
struct span original_write_members(struct buf *out, struct original original, bool with_content);
