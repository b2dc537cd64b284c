/* MCP on standard input and output, for a client that launches us. */
#pragma once

#include "proxy/frontend/mcp/mcp.h"

struct stdio_frontend;

/* `on_end` runs once, when input ends or output breaks. Requests under way are still answered. */
struct stdio_frontend *stdio_frontend_open(struct mcp *mcp, void (*on_end)(void *context),
                                           void *context);

/* Whether no message is being parsed, and all output has been written. */
bool stdio_frontend_is_flushed(const struct stdio_frontend *frontend);

/* The loop frees it. */
void stdio_frontend_close(struct stdio_frontend *frontend);
