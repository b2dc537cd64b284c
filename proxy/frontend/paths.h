/* Which path leads where, and how a name is written in one. A slash at the end of a path changes
 * nothing. */
#pragma once

#include "config/config.h"
#include "proxy/http/request.h"

/* A "%" without two hex digits after it stands for itself, as it does in browsers. */
void url_decode(struct buf *out, struct span text);

/* The same for a name or value of a query, where "+" is a space. */
void url_decode_query(struct buf *out, struct span text);

/* Writes `text` as one segment of a path. It is no longer than HTTP_HEAD_MAX. */
void url_encode(struct buf *out, struct span text);

enum route {
    ROUTE_MCP,
    ROUTE_SSE,
    ROUTE_MESSAGES,
    ROUTE_OPENAPI,
    ROUTE_HEALTH,
    ROUTE_READY,
    ROUTE_METRICS,
    ROUTE_STATUS,
    ROUTE_CACHE,
    ROUTE_ENDPOINT, /* every other path */
};

enum route route_of(struct span path);

/* Sets `name` to the endpoint that a path calls: by its `path`, as /tools/NAME, or as /NAME. */
void route_read_endpoint(struct buf *name, const struct config *config, struct span path);

/* The page that a path calls, or NULL. Pages come before endpoints. */
const struct page_config *route_find_page(const struct config *config, struct span path);

#define OPEN_WEBUI_PREFIX "/open-webui"

/* Takes that prefix off a path that has it, unless a `path` names the whole. False if it did not.
 */
bool route_take_open_webui(const struct config *config, struct span *path);

/* Whether the path is one at which clients look for OAuth metadata, and no `path` names it. */
bool route_is_well_known(const struct config *config, struct span path);

/* Writes the path that calls an endpoint: /NAME, or /tools/NAME if that leads elsewhere. */
void route_write_path(struct buf *out, const struct config *config, struct span name);

/*
 * Sets `prefix` to what a relay puts before our paths, without a slash at its end: `base_path`, or
 * else X-Forwarded-Prefix, or else nothing. False if that header is no path.
 */
bool route_prefix(struct span *prefix, const struct config *config,
                  const struct http_request *request);

#define BAD_PREFIX "X-Forwarded-Prefix must be a path, such as /chain"

/* Takes `base_path` off a path, for a relay that passes paths on as they are. */
struct span route_without_base(const struct config *config, struct span path);
