/* Which path leads where. A slash at the end of a path changes nothing. */
#pragma once

#include "config/config.h"

enum route {
    ROUTE_MCP,
    ROUTE_SSE,
    ROUTE_MESSAGES,
    ROUTE_OPENAPI,
    ROUTE_HEALTH,
    ROUTE_READY,
    ROUTE_METRICS,
    ROUTE_STATUS,
    ROUTE_ENDPOINT, /* every other path */
};

enum route route_of(struct span path);

/* Sets `name` to the endpoint that a path calls: by its `path`, as /tools/NAME, or as /NAME. */
void route_read_endpoint(struct buf *name, const struct config *config, struct span path);

/* Writes the path that calls an endpoint: /NAME, or /tools/NAME if that leads elsewhere. */
void route_write_path(struct buf *out, const struct config *config, struct span name);
