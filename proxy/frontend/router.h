/* The router: lets a request in or refuses it, and hands it to the frontend for its path. */
#pragma once

#include "proxy/frontend/mcp/mcp.h"
#include "proxy/http/server.h"

/* The owner sets all three before the first request. */
struct router {
    struct core *core;
    struct mcp *mcp;
    struct http_server *server;
};

struct http_handler router_handler(struct router *router);
