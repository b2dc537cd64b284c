/* A legacy client's session, and the delivery of notifications to sessions and calls. */
#pragma once

#include "proxy/upstream/session/backend.h"

struct recipient {
    const struct upstream_listener *listener; /* NULL while nobody listens */
    void *context;
    bool has_left; /* of a call: it has timed out, or was cancelled */
};

struct upstream_session {
    struct backends *backends;
    struct recipient recipient; /* has no listener once the client has gone */
    uint64_t client;
    uint64_t nonce;       /* unlike `client`, it is unique across processes */
    struct caller caller; /* its spans are in `bytes` */
    struct span version;
    struct buf bytes;
    int severity;            /* from logging/setLevel; SEVERITY_NONE until then */
    struct backend *backend; /* NULL until it is used */
    struct subscriber subscriber;
    size_t references; /* the client's, and one for each call */
};

/* Gives a reference to the backend that serves this caller. */
struct backend *caller_backend(struct backends *backends, const struct caller *caller);

/* Sends a notification on the call's stream, or else on the session's. False with neither. */
bool recipient_notify(const struct recipient *call, const struct upstream_session *session,
                      struct span method, struct span params);

/* Passes on a change without the upstream's subscriptionId. */
void recipient_notify_change(const struct recipient *to, struct span method, struct span params);

struct backend *session_backend(struct upstream_session *session);
void upstream_session_unref(struct upstream_session *session); /* accepts NULL */

/* Whether it has a stream open for what belongs to no call. Accepts NULL. */
static inline bool session_is_listening(const struct upstream_session *session)
{
    return session != NULL && session->subscriber.listening;
}
