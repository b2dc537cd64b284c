/*
 * A channel is a way to one client: the reply to a POST, an event stream, or standard output. The
 * transports make channels, and the rest of this folder knows no more of them than this.
 */
#pragma once

#include "proxy/frontend/mcp/mcp.h"
#include "proxy/frontend/mcp/task.h"

/* What a transport may want to say about a response, beside sending it. */
struct ending {
    int status;                  /* for HTTP */
    const struct served *served; /* how the cache took part; may be NULL */
    const char *session_id;      /* after `initialize` */
};

struct channel {
    /* Sends a notification or a request of ours. False if this channel cannot carry it. */
    bool (*send)(struct channel *channel, const struct rope *message);

    /* Runs once for each receive(), unless the channel closes first. NULL: there is no response. */
    void (*finish)(struct channel *channel, const struct rope *response,
                   const struct ending *ending);

    /* Set if the channel outlasts its requests: closes it from our side. */
    void (*end)(struct channel *channel);

    struct mcp *mcp;
    struct session *session;         /* a reference, or NULL */
    struct blob *identity;           /* a reference to the forwarded headers, or NULL */
    const struct http_request *http; /* whose headers must agree with the message, or NULL */
    bool refresh;

    LIST_HEAD(, request) requests;
    LIST_ENTRY(channel) link; /* among the streams, if it has `end` */
};

struct mcp {
    struct core *core;
    struct table sessions;
    TAILQ_HEAD(, session) by_age; /* those that nothing refers to, the longest unused first */
    LIST_HEAD(, channel) streams;
    struct table named_streams; /* of HTTP+SSE, by the name in their `endpoint` event */
    LIST_HEAD(, request) requests;
    struct tasks tasks;
};

/* Once the transport has set the channel's functions and `mcp`. */
void channel_open(struct channel *channel);

/* Takes over the reference. A channel that lasts becomes the session's stream. */
void channel_set_session(struct channel *channel, struct session *session);

/* Cancels its requests; but where they came by POST in a session, they go on unheard. */
void channel_close(struct channel *channel);

/* The forwarded headers of an exchange, for `identity`. */
struct blob *channel_identity(const struct mcp *mcp, const struct exchange *x);
