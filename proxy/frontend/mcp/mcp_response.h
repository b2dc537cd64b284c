/* Writing our messages to a client, as its era needs them. No I/O. */
#pragma once

#include "base/rope.h"
#include "proxy/core/call.h"
#include "proxy/frontend/mcp/revision.h"

/* An absent id is written as null. */
void response_write_error(struct rope *out, struct span id, int code, struct span message,
                          struct span data);

/* Passes on the upstream's error object, and returns the code that it has in this era. */
int response_write_passed_error(struct rope *out, struct span id, enum era era, struct span method,
                                struct span error);

void response_write_result(struct rope *out, struct span id, struct span result);

/* If `task` (a result of tasks/get) is given, writes that with the tool's result inside it. */
void response_write_tool_result(struct rope *out, struct span id, enum era era,
                                const struct served *served, struct span task);

/* The result of a passthrough. A subscription's gets the client's own subscriptionId. */
void response_write_passthrough(struct rope *out, struct span id, const struct call *call,
                                const struct upstream_reply *reply);

/* The answer to `initialize`, from a server/discover result. */
void response_write_initialized(struct rope *out, struct span id, enum revision revision,
                                struct span description);

void response_write_server_request(struct rope *out, uint64_t request_id, struct span method,
                                   struct span params);
