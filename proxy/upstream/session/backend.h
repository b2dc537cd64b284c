/*
 * A backend is one upstream connection, with the calls and subscriptions that share it. Children
 * serve everybody, unless each session has its own. At a URL, a legacy session has its own unless
 * the upstream is stateless, and other callers share one with those of the same identity and
 * capabilities.
 */
#pragma once

#include "proxy/upstream/queue/pace.h"
#include "proxy/upstream/session/roots.h"
#include "proxy/upstream/session/subscriptions.h"
#include "proxy/upstream/session/tasks.h"

struct backend;

struct backends {
    struct upstream_context *upstream;
    const struct connection_hooks *hooks;                 /* each gets the backend as its context */
    void (*on_subscriptions)(struct subscriptions *subs); /* their `on_progress` */
    void (*on_tool_called)(struct backend *backend, const struct failure *failure);
    struct backend *primary; /* the proxy's own, always open */
    struct backend **pool; /* the primary backend, and one for each further child of `processes` */
    size_t pool_size;
    struct buf declared; /* with --stdio, the capabilities of the client, once it has spoken */
    struct retry_hint {
        uint32_t hash;           /* of a requestState */
        struct backend *backend; /* in the pool, which issued it */
    } retry_hints[1024];
    struct pace *pace; /* of all but the children of sessions */
    LIST_HEAD(, backend) all;
    struct table shared;          /* those that callers share, by key */
    TAILQ_HEAD(, backend) unused; /* shared ones without a reference, oldest first */
    size_t unused_count;
    uint64_t last_client, last_server_request;
    uint64_t roots_changes;
    bool uses_roots; /* the upstream has asked some client for them */
};

struct backend {
    struct backends *set;
    struct connection conn;
    struct subscriptions subs;
    struct upstream_session *owner; /* while that lives, if the backend is a session's own */
    bool is_private;
    bool is_pooled;

    /* Of a session's own child. */
    struct pace *pace;
    struct timer *idle; /* made when first needed */
    uint64_t used_ms;

    TAILQ_HEAD(, upstream_call) calls; /* oldest first */
    TAILQ_HEAD(, server_request) requests;
    size_t request_count;
    struct task_owners tasks;
    uint64_t first_client; /* 0 until there is one */
    bool had_several;
    struct roots roots;
    struct subscriber for_cache; /* to the resources that are cached */
    bool lacks_roots;            /* it asked for them while no client was listening */
    int severity; /* that a legacy upstream is to log from; SEVERITY_NONE: it has not been told */

    /* Private. */
    size_t references;
    bool is_retired;
    struct buf params; /* the bytes behind the connection's params; the key of a shared backend */
    struct table_node node;
    LIST_ENTRY(backend) entry;
    TAILQ_ENTRY(backend) unused_entry;
    struct timer *expiry;
};

/* Makes the pool, and starts to open it. */
void backends_open(struct backends *set);

/* The backend that holds the sessions and subscriptions of those who use this one. */
static inline struct backend *backend_primary(struct backend *backend)
{
    return backend->is_pooled ? backend->set->primary : backend;
}

/* Whether it is a child that was started for one session. */
static inline bool backend_is_own_child(const struct backend *backend)
{
    return backend->is_private && upstream_is_child(backend->set->upstream);
}

/* Whether no second client can ever use it. */
static inline bool backend_has_one_client(const struct backend *backend)
{
    return backend->is_private || backend->set->upstream->config.has_one_client;
}

/* Each gives a reference. The caller's spans must be compact. */
struct backend *backend_shared(struct backends *set, const struct caller *caller);
struct backend *backend_for_session(struct backends *set, const struct caller *caller,
                                    struct span version);

/* If callers share it by key, those who come later get a new one. */
void backend_retire(struct backend *backend);

struct backend *backend_ref(struct backend *backend);

/* Never frees at once, so that any callback may call it. */
void backend_unref(struct backend *backend);

/* If a backend has only ever had one client, there is no doubt whom a message is for. */
void backend_note_client(struct backend *backend, uint64_t client);

/* The connection has opened: repeats the log level and the subscriptions, and forgets the roots. */
void backend_renew(struct backend *backend);

/* Has a legacy upstream send log messages of this severity, also after it restarts. */
void backend_want_logs(struct backend *backend, int severity);

void backends_reset_others(struct backends *set, const struct failure *failure);
void backends_free(struct backends *set);
