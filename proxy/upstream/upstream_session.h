/* A legacy client's session. */
#pragma once

#include "proxy/upstream/binding.h"

struct upstream_session {
    struct upstream *upstream;
    const struct upstream_listener *listener; /* NULL once the client has gone */
    void *context;
    uint64_t client;
    struct caller caller; /* its spans are in `bytes` */
    struct span version;
    struct buf bytes;
    int severity;        /* from logging/setLevel; SEVERITY_NONE until then */
    struct route *route; /* NULL until it is used */
    struct subscriber subscriber;
    size_t references; /* the client's, and one for each call */
};

struct route *session_route(struct upstream_session *session);
struct upstream_session *upstream_session_ref(struct upstream_session *session); /* accepts NULL */
void upstream_session_unref(struct upstream_session *session);                   /* accepts NULL */

/* Whether it has a stream open for what belongs to no call. Accepts NULL. */
static inline bool session_is_listening(const struct upstream_session *session)
{
    return session != NULL && session->subscriber.listening;
}
