/*
 * A transport carries the messages of one conversation. It reports only through its inbox, so
 * none of its functions calls back.
 */
#pragma once

#include "proxy/loop/timer.h"
#include "proxy/upstream/transport/inbox.h"
#include "proxy/upstream/transport/upstream_context.h"

/* What a request says about its client. Each is compact JSON, or absent. */
struct client_meta {
    struct span capabilities, info, log_level;
};

struct outgoing {
    struct span method;               /* plain text; absent in a response */
    struct span params, input_schema; /* compact, or absent */
    struct span arguments;            /* if present, they take the place of those in `params` */
    struct client_meta client;        /* for a modern upstream */
    bool ordered;                     /* later messages may not overtake it */
    bool repeatable;                  /* running it twice does no harm */

    /* The RPC client sets these for the transport. */
    struct blob *text; /* the whole message, on one line */
    uint64_t id;       /* of a request; otherwise 0 */
};

static inline struct span outgoing_arguments(const struct outgoing *message)
{
    return message->arguments.n > 0 ? message->arguments : js_get(message->params, "arguments");
}

struct transport {
    const struct transport_type *type;

    /* Set by the connection. */
    enum era era;
    char version[24];        /* "" until one is agreed */
    bool closes_gently;      /* nothing is wrong with it, so a child gets time to exit by itself */
    uint64_t quiet_until_ms; /* until then the server works only for the proxy itself */

    uint64_t suspect_lines; /* how many that the server has logged match suspect_log */
};

struct transport_type {
    const char *name;

    /* `identity` is a caller's forwarded headers, and outlives the transport. NULL, with a failure,
     * if it cannot even begin. */
    struct transport *(*open)(struct upstream_context *upstream, struct span identity,
                              struct inbox *inbox, struct failure *failure);
    void (*send)(struct transport *transport, const struct outgoing *message);

    /* The inbox hears no more. Whatever takes time to wind up holds the upstream context. */
    void (*close)(struct transport *transport);

    /* The rest may be NULL. */

    /* Where each request has a stream of its own: nobody waits for more on that one. */
    void (*end)(struct transport *transport, uint64_t id, bool answered);

    /* Opens the legacy era's stream for messages that belong to no request, as if it were the
     * request `id`. An acknowledgment says that it is open. */
    void (*listen)(struct transport *transport, uint64_t id);

    /* Whether the other end has yet to read what was sent. */
    bool (*is_unread)(struct transport *transport);

    /* Reads all that the server has logged by now. */
    void (*read_log)(struct transport *transport);
};

extern const struct transport_type child_transport, streamable_transport, sse_transport,
    rest_transport;

/* Takes note of a line that the server has written. */
static inline void transport_search_line(struct transport *transport,
                                         const struct upstream_context *upstream, struct span line)
{
    transport->suspect_lines += patterns_match(&upstream->suspect_log, line) != MATCH_NO;
}

/* Logs the start of such a line. What the server says about each poll is logged only once. */
static inline void transport_log_line(const struct transport *transport, struct throttle *throttle,
                                      struct span text, size_t size)
{
    if (transport != NULL && loop_now_ms() < transport->quiet_until_ms)
        throttle_log_new(throttle, text, size);
    else
        throttle_log(throttle, text, size);
}
