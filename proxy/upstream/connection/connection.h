/*
 * One MCP conversation with the upstream. It finds a dialect that works, performs the handshake and
 * reconnects after a loss. Only connection_reset(), connection_renew_session(),
 * connection_sleep() and connection_declare() call back at once. No callback may free it.
 */
#pragma once

#include "proxy/loop/backoff.h"
#include "proxy/upstream/connection/handshake.h"

struct connection_hooks {
    void (*on_open)(void *context);

    /* It could not be opened, or was lost. Its pending requests are failed next. */
    void (*on_down)(void *context, const struct failure *failure);

    /* An open connection heard from the upstream (NULL), or could not reach it. */
    void (*on_contact)(void *context, const struct failure *failure);

    /* A request or a notification. `origin` is the request that caused it, if that is certain. */
    void (*on_message)(void *context, struct pending_request *origin,
                       const struct rpc_message *message);
};

enum connection_state {
    CONNECTION_IDLE,
    CONNECTION_OPENING,
    CONNECTION_OPEN,
    CONNECTION_DOWN,
    CONNECTION_CLOSED
};

struct connection {
    struct upstream_context *upstream;
    struct handshake_params params;       /* its spans are in `bytes` and `declared` */
    const struct connection_hooks *hooks; /* they get `rpc.context`, which the owner may change */

    /* Others may read these. */
    uint64_t number; /* not 0 */
    enum connection_state state;
    enum dialect dialect;
    struct rpc_client rpc;
    struct blob *description; /* the latest result of initialize or server/discover */
    uint64_t openings;        /* the upstream knows nothing of an earlier opening */
    struct failure *failure;  /* why it is down; while it is opening, what has failed so far */

    /* Of this opening, or else of the next. Its users set all but the first. */
    struct key state_id;
    bool has_written;
    uint64_t tasks_until_ms; /* when the ttl of its last task ends */
    uint64_t calls_sent;
    uint64_t failing_since_ms; /* since when every ping has failed; or 0 */

    /* Sessions in a row that the upstream forgot within seconds, and those of them in which it had
     * answered nothing. */
    unsigned brief_sessions, useless_sessions;
    bool has_answered; /* with a result, in this opening */

    bool has_failed; /* it has been down at some time */
    bool is_asleep;  /* only connection_open() opens it; its owner may set this before the first */

    bool stays_open; /* it opens again by itself */
    unsigned tried;  /* a bit for each dialect of this opening */
    struct handshake handshake;
    struct inbox inbox;
    struct backoff backoff;
    struct timer *retry;
    uint64_t restarts_asked; /* the count of the upstream when the transport was opened */
    struct buf bytes, declared;
};

/* Copies the params. */
struct connection *connection_new(struct upstream_context *upstream,
                                  const struct handshake_params *params,
                                  const struct connection_hooks *hooks, void *context);

/* Begins to open, if it is idle or down. A child that is down waits out its backoff. */
void connection_open(struct connection *conn);

/* Whether it should be open even while no call needs it. */
void connection_keep_open(struct connection *conn, bool stays_open);

/* Treats an open connection as lost. One that is opening begins again. */
void connection_reset(struct connection *conn, const struct failure *failure);

/* The upstream no longer knows the session of this open connection. */
void connection_renew_session(struct connection *conn);

/* Closes it until connection_open(). Pending requests fail at once. */
void connection_sleep(struct connection *conn);

/* Sets the capabilities for `initialize`. If that has been sent
 * already and they are news, it opens anew and returns true. Pending requests then fail at once as
 * FAILURE_FORGOTTEN, so they must all be harmless to send again. */
bool connection_declare(struct connection *conn, struct span capabilities, bool is_news);

/* Permanently. Pending requests are dropped, and their `on_end` does not run. */
void connection_close(struct connection *conn);
void connection_free(struct connection *conn);

/* Whether its child began before a restart was last asked for. */
static inline bool connection_is_outdated(const struct connection *conn)
{
    return conn->rpc.transport != NULL && conn->restarts_asked < conn->upstream->restarts_asked;
}

/* Whether the upstream forgets sessions before it answers in them. An opening then proves nothing.
 */
static inline bool connection_is_forgetful(const struct connection *conn)
{
    return conn->useless_sessions >= 2;
}

static inline bool connection_speaks(const struct connection *conn, enum era era)
{
    return conn->state == CONNECTION_OPEN && rpc_client_era(&conn->rpc) == era;
}
