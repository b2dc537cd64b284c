/* The MCP frontends: Streamable HTTP, HTTP+SSE and stdio. */
#pragma once

#include "proxy/core/core.h"
#include "proxy/http/exchange.h"

struct mcp;

struct mcp *mcp_new(struct core *core);

/* /mcp, GET /sse and POST /messages. Each refuses the methods that it does not have. */
void mcp_serve(struct mcp *mcp, struct exchange *x);
void mcp_serve_sse(struct mcp *mcp, struct exchange *x);
void mcp_serve_messages(struct mcp *mcp, struct exchange *x);

/* Replies with a JSON-RPC error that answers no request in particular. */
void mcp_refuse(struct exchange *x, int status, const char *why);

/* Refuses a POST that is not JSON, and then returns false. */
bool mcp_check_post(struct exchange *x);
void mcp_refuse_method(struct exchange *x, const char *allowed);

size_t mcp_sessions(const struct mcp *mcp);

/* Ends subscriptions, and each stream that no request needs any more. */
void mcp_drain(struct mcp *mcp);

/* After a reload: ends the streams of keys that are gone, and all requests of clients that are. */
void mcp_end_revoked(struct mcp *mcp);

/* Whether no request is under way. */
bool mcp_is_idle(const struct mcp *mcp);

/* Call this once the connections are closed and the core has stopped. */
void mcp_free(struct mcp *mcp);

/* stdio_frontend.c: MCP on standard input and output, for a client that launches us. */

struct stdio_frontend;

/* `on_end` runs once, when input ends or output breaks. Requests under way are still answered. */
struct stdio_frontend *stdio_frontend_open(struct mcp *mcp, void (*on_end)(void *context),
                                           void *context);

/* Whether no message is being parsed, and all output has been written. */
bool stdio_frontend_is_flushed(const struct stdio_frontend *frontend);

/* The loop frees it. */
void stdio_frontend_close(struct stdio_frontend *frontend);
