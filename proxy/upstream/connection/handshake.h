/* Opens a conversation on a transport, in whichever era the dialect allows. */
#pragma once

#include "proxy/upstream/connection/rpc_client.h"

/* The client on whose behalf a connection is opened. */
struct handshake_params {
    enum era preferred;
    struct span identity;      /* forwarded headers */
    struct client_meta client; /* for initialize */
    struct span version;       /* to ask for in initialize, as plain text; or absent */
};

/*
 * `done` gets the result of initialize or server/discover, with the transport's era and version
 * set; or NULL and a failure. It runs once for each start, later, unless the handshake is stopped.
 */
typedef void handshake_done(struct rpc_client *rpc, struct blob *result, const struct failure *);

/* Lives inside its connection. */
struct handshake {
    struct rpc_client *rpc;
    const struct handshake_params *params;
    handshake_done *done;
    enum dialect dialect;
    bool is_guess;
    struct pending_request probe, initialize;
    bool sent[2]; /* by era, since the start; others may read it */
    bool has_probed_again;
    struct span version;     /* to ask for in initialize */
    unsigned versions_asked; /* a bit for each of `legacy_versions` */
    bool was_unread;         /* at the last look */
    struct blob *discovered; /* the probe's result, while initialize is outstanding */
    uint64_t started_ms, timeout_ms;
    struct timer *timer;
};

/* The owner frees `timer`, once the handshake is stopped. */
void handshake_init(struct handshake *handshake, struct rpc_client *rpc,
                    const struct handshake_params *params, handshake_done *done);

/* A dialect that `is_guess` gets only a part of the time allowed. */
void handshake_start(struct handshake *handshake, enum dialect dialect, bool is_guess);

void handshake_stop(struct handshake *handshake);
