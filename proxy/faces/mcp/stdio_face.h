/* MCP on standard input and output, for a client that launches us. */
#pragma once

#include "proxy/faces/mcp/mcp.h"

struct stdio_face;

/* `on_end` runs once, when input ends or output breaks. Requests under way are still answered. */
struct stdio_face *stdio_face_open(struct mcp *mcp, void (*on_end)(void *context), void *context);

/* Whether all output has been written. */
bool stdio_face_is_flushed(const struct stdio_face *face);

/* The loop frees it. */
void stdio_face_close(struct stdio_face *face);
