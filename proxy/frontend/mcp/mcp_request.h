/* A client's request, from its arrival to its response: a tool call or a passthrough. */
#pragma once

#include "proxy/frontend/mcp/session.h"

struct mcp_request {
    struct mcp *mcp;
    struct channel *channel;             /* NULL once it has closed */
    struct session *session;             /* a reference, or NULL */
    const struct credential *credential; /* as its channel has it */
    struct batch *batch;                 /* that it is part of, or NULL */
    struct blob *message, *identity;     /* references; the spans below point into the message */
    struct span id, progress_token;
    struct span method; /* plain text */
    struct buf method_text, name_text, query_text;
    enum era era;
    bool is_subscription, is_initialize;

    /* For a finished task: the tool's result, and the tasks/get result that contains it. */
    struct upstream_reply task_result; /* its owner is a reference */
    struct span task;

    struct refusal refusal; /* if its code is not 0 */
    struct call call;
    LIST_ENTRY(mcp_request) link, channel_link;
};

enum { PARAM_META, PARAM_NAME, PARAM_ARGUMENTS, PARAM_TASK, PARAM_RESPONSES, PARAM_STATE, PARAMS };

/* A message with the members of its params that we read. Finding them walks all of its text. */
struct client_message {
    struct rpc_message rpc;
    struct span params[PARAMS];
    const char *repeated; /* the name of one that came twice, or NULL */
    struct request_meta meta;
};

/* Reads a value that js_parse() accepted. Safe on any thread. */
void client_message_read(struct client_message *message, struct span value);

/* Serves a message of kind RPC_REQUEST that lies within `text`. */
void request_start(struct channel *channel, struct batch *batch, struct blob *text,
                   const struct client_message *message);

/* Ends it without a response. */
void request_cancel(struct mcp_request *request);

/* Ends a subscriptions/listen from our side, with its closing result. */
void request_end_subscription(struct mcp_request *request);

/* Describes a client to the upstream, from its session (or NULL) and its forwarded headers. */
struct caller request_caller(const struct session *session, const struct blob *identity);
