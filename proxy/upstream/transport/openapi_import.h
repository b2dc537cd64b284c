/* Reads a REST bridge's OpenAPI document as an MCP server's description of itself. No I/O. */
#pragma once

#include "config/string_list.h"
#include "json/json.h"

struct operations {
    struct buf discovery, tools; /* the results of server/discover and tools/list */
    struct strings names, paths; /* of each tool */
    size_t secured;              /* how many of them name a security scheme */
    struct buf hint;             /* for people, if there are none */
};

/* Each POST operation is a tool. False, with nothing to free, if `text` is no such document or the
 * list of tools would be over `limit` bytes. */
bool operations_read(struct operations *operations, struct span text, size_t limit);

/* NULL for an unknown tool. `name` is a JSON value. */
const char *operations_path(const struct operations *operations, struct span name);

void operations_free(struct operations *operations);
