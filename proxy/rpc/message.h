/* JSON-RPC messages as spans, and the names that MCP gives things. No I/O. */
#pragma once

#include "json/json.h"

/* Revisions up to 2025-11-25 open with `initialize`; from 2026-07-28 each request stands alone. */
enum era { ERA_LEGACY, ERA_MODERN };

#define MCP_MODERN "2026-07-28"
#define MCP_LEGACY "2025-11-25"

#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_CLIENT_INFO "io.modelcontextprotocol/clientInfo"
#define META_SERVER_INFO "io.modelcontextprotocol/serverInfo"
#define META_LOG_LEVEL "io.modelcontextprotocol/logLevel"
#define META_SUBSCRIPTION "io.modelcontextprotocol/subscriptionId"
#define META_OPTIONS "ergo-mcp-proxy/options"
#define META_CACHE "ergo-mcp-proxy/cache"
#define META_KEY "ergo-mcp-proxy/key"
#define META_SUSPECT "ergo-mcp-proxy/suspect"
#define META_DETAIL "ergo-mcp-proxy/detail"
#define META_NOT_STORED "ergo-mcp-proxy/not_stored"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_RESOURCE_NOT_FOUND = -32002, /* legacy; RPC_INVALID_PARAMS since */
    RPC_HEADER_MISMATCH = -32020,
    RPC_MISSING_CAPABILITY = -32021,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* Each span is JSON as it was spelled, or absent. */
struct rpc_message {
    enum { RPC_INVALID, RPC_REQUEST, RPC_NOTIFICATION, RPC_RESPONSE } kind;
    struct span id, method, params, result, error;
    const char *fault; /* of an invalid one, which keeps its id if that is usable */
};

/* Reads a value that js_parse() accepted. */
struct rpc_message rpc_read(struct span value);

/* The same, and in the same pass finds members of its params. */
struct rpc_message rpc_read_with(struct span value, struct js_pick *params);

/*
 * Finds several members in one walk: values[i] is the member names[i], or absent. Returns a name
 * that came twice, since two readers might then disagree about its value; or NULL.
 */
const char *rpc_pick(struct span object, const char *const *names, struct span *values,
                     size_t count);

/* The code of an error object, or 0. */
int64_t rpc_error_code(struct span error);

/* Writes {"code":..,"message":..}, with `data` if that is present. */
void rpc_write_error(struct buf *out, int code, struct span message, struct span data);

/* Writes a request, or without an id a notification. Each span is compact JSON, or absent. */
void rpc_write_request(struct buf *out, struct span id, struct span method, struct span params);

/* One of `result` and `error` is absent. */
void rpc_write_response(struct buf *out, struct span id, struct span result, struct span error);

/* Whether a result is the final one: neither input_required nor the handle of a task. */
bool rpc_is_complete(struct span result);

/* The number behind an id or a token that we issued, also if it came back as a string; or 0. */
uint64_t issued_id(struct span json);

/* Writes an object again with this member, whether or not it had one of that name. */
void rpc_set_member(struct buf *out, struct span object, const char *name, struct span value);

/* The same for a member of the object's `_meta`. */
void rpc_set_meta(struct buf *out, struct span object, const char *name, struct span value);
