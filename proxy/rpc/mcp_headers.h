/* The HTTP headers in which 2026-07-28 repeats parts of a request's body. No I/O. */
#pragma once

#include "base/buf.h"

/* The JSON string in `params` that Mcp-Name repeats for this method (plain text), or absent. */
struct span mcp_header_name(struct span method, struct span params);

/*
 * Visits each property that a tool's input schema marks with x-mcp-header: `name` is what follows
 * "Mcp-Param-", and `value` the argument as JSON, absent if it is missing or null.
 */
void mcp_header_each_param(struct span input_schema, struct span arguments,
                           void (*visit)(void *context, struct span name, struct span value),
                           void *context);

/* What is wrong with an x-mcp-header in the schema, as the rest of "x-mcp-header ..."; or NULL. */
const char *mcp_header_schema_flaw(struct span input_schema);

/* Writes a JSON string, integer or boolean as a header value, in base64 where it has to be. */
void mcp_header_encode(struct buf *out, struct span value);

/* Whether a header value is well formed and says the same as a JSON value. */
bool mcp_header_matches(struct span header, struct span value);
