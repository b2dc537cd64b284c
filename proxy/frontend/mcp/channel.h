/*
 * A channel carries messages to one client: the reply to a POST, an event stream, or standard
 * output. The transports make channels, and the rest of this folder uses them only through this
 * interface.
 */
#pragma once

#include "proxy/core/core.h"
#include "proxy/http/exchange.h"

/* What HTTP needs for the status line and headers of a response. */
struct response_info {
    int status;                  /* for HTTP */
    const struct served *served; /* how the cache took part; may be NULL */
    const char *session_id;      /* after `initialize` */
};

struct channel;
typedef void (*channel_hook)(struct channel *channel);

struct channel {
    /* Sends a notification or a request of ours. False if this channel cannot carry it. */
    bool (*send)(struct channel *channel, const struct rope *message);

    /* Runs once for each receive(), unless the channel closes first. NULL: there is no response. */
    void (*finish)(struct channel *channel, const struct rope *response,
                   const struct response_info *info);

    /* Set if the channel outlasts its requests: closes it from our side. */
    void (*end)(struct channel *channel);

    /* Only with `end`, and may be NULL: runs each time a text has left `parsing`. */
    channel_hook on_parsed;

    struct mcp *mcp;
    struct session *session;             /* a reference, or NULL */
    struct blob *identity;               /* a reference to the forwarded headers, or NULL */
    const struct http_request *http;     /* whose headers must agree with the message, or NULL */
    const struct credential *credential; /* the key that opened it, or NULL */
    enum cache_use cache_use;
    bool needs_response; /* it cannot end without one, so a cancelled request gets an error */
    bool had_request;

    LIST_HEAD(, mcp_request) requests;
    LIST_HEAD(, parse_job) parsing; /* messages that are in the worker pool */
    LIST_ENTRY(channel) link;       /* among the streams, if it has `end` */
};

struct batch {
    size_t pending, room, charged;
    struct rope responses;
};

struct mcp {
    struct core *core;
    struct table sessions;
    TAILQ_HEAD(, session) by_age; /* unreferenced sessions, least recently used first */
    LIST_HEAD(, channel) streams;
    struct table named_streams; /* of HTTP+SSE, by the name in their `endpoint` event */
    LIST_HEAD(, mcp_request) requests;
};

/* Call this once the transport has set the channel's functions and `mcp`. */
void channel_open(struct channel *channel);

/* Sends one message's response (NULL if it has none), or adds it to its batch, which is sent when
 * complete. `channel` is NULL if it has closed. */
void channel_respond(struct channel *channel, struct batch *batch, struct span id,
                     const struct rope *response, const struct response_info *info);

/* The forwarded headers of an exchange, for `identity`. */
struct blob *channel_identity(const struct mcp *mcp, const struct exchange *x);

/* sse.c: begins an event stream, which frees itself when either side ends it. */
struct channel *channel_open_stream(struct mcp *mcp, struct exchange *x);

/* receive.c: what a client sends, whatever the transport: one message, or a batch of them. */

/* The channel's `finish` runs once for it, perhaps before this returns. A large text or a batch is
 * parsed in the worker pool, and later ones may overtake it while it is in the channel's `parsing`.
 */
void receive(struct channel *channel, struct blob *text);

/* Call this when a channel closes. It cancels the channel's requests, except those that a client
 * before 2026-07-28 sent by POST: these run on, and their responses are dropped. */
void receive_close(struct channel *channel);
