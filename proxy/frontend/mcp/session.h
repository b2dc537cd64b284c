/*
 * Sessions of clients that `initialize`. The official clients do not recover from a lost session,
 * so an id is a signed token that carries what was negotiated: a session that has left memory,
 * through idleness, the limit or a restart, comes back from its id.
 */
#pragma once

#include "proxy/frontend/mcp/channel.h"
#include "proxy/frontend/mcp/revision.h"

struct session {
    struct mcp *mcp;
    unsigned references; /* of channels and requests; without any, it may be forgotten */
    bool is_deleted;     /* by its client; it is remembered only to be refused */

    const struct client *client; /* that opened it; NULL if that has no name */
    char *id;
    struct buf key;    /* the id and the identity, so that no two identities share a session */
    struct buf claims; /* what the id carries */
    enum revision revision;
    struct span capabilities, info; /* within the claims */

    struct upstream_session *upstream;
    struct channel *stream; /* for messages that belong to no request, or NULL */

    uint64_t used_ms;
    struct table_node node;
    TAILQ_ENTRY(session) link;
};

/* These two return a reference, or NULL if max_sessions are all in use. */
struct session *session_new(struct mcp *mcp, const struct client *client, struct span identity,
                            enum revision revision, struct span capabilities, struct span info);

/* Also NULL, with `is_unknown` set, if the id is not this client's or was deleted. */
struct session *session_find(struct mcp *mcp, const struct client *client, struct span id,
                             struct span identity, bool *is_unknown);

struct session *session_ref(struct session *session); /* both accept NULL */
void session_unref(struct session *session);

/* Gives the channel this reference, or none. A long-lived channel becomes the session's stream. */
void session_attach(struct channel *channel, struct session *session);

/* Sends a notification, or with an id a request, on the session's stream if it has one. */
bool session_send(struct session *session, const struct rope *message);

void session_delete(struct session *session);

/* Frees a session that has no references. */
void session_free(struct session *session);
