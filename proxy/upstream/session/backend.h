/*
 * A backend is one child or one upstream session, with the calls and subscriptions that share it.
 *
 *   caller                  command                             URL
 *   a legacy session        its own child, with per_session     its own session, unless stateless
 *   else a named client     its own child, if they are isolated one for each identity and set of
 *   else                    the pool                            capabilities, and isolated client
 */
#pragma once

#include "proxy/upstream/session/subscriptions.h"
#include "proxy/upstream/session/task_table.h"

struct backend;

struct backends {
    struct upstream_context *upstream;
    const struct connection_hooks *hooks;                 /* each gets the backend as its context */
    void (*on_subscriptions)(struct subscriptions *subs); /* their `on_progress` */
    void (*on_free)(struct backend *backend);
    struct backend *primary; /* the proxy's own, always open */
    struct backend **pool;   /* the primary, and one for each further child of `processes` */
    size_t pool_size;
    struct buf declared; /* with --stdio, the capabilities of the client, once it has spoken */
    struct retry_hint {
        uint32_t hash;           /* of a requestState */
        struct backend *backend; /* in the pool, which issued it */
    } retry_hints[1024];
    LIST_HEAD(, backend) all;
    struct table by_key;
    TAILQ_HEAD(, backend) unused; /* keyed ones without a reference, oldest first */
    size_t unused_count;
    TAILQ_HEAD(, server_request) requests; /* oldest first */
    struct task_table tasks;
    uint64_t last_client, last_backend, last_server_request;
    uint64_t roots_changes;
    bool uses_roots; /* the upstream has asked some client for them */
};

/*
 * The roots that one connection's server has been given. A server remembers them and answers by
 * them, so they belong in the cache key from the moment that it asks. {0}: it has never asked.
 */
struct roots {
    bool was_asked, was_given;
    bool is_in_key;
    struct key key;    /* of the roots; random while it is not known which the server is using */
    struct key given;  /* of the last answer */
    uint64_t apply_ms; /* by when the server will have taken up new ones */
};

enum backend_kind {
    BACKEND_POOLED,
    BACKEND_KEYED,   /* of the callers with one client, identity and set of capabilities */
    BACKEND_SESSION, /* of one legacy session */
};

struct backend {
    struct backends *set;
    enum backend_kind kind;
    uint64_t number; /* not 0 */
    struct connection *conn;
    struct subscriptions subs;
    struct upstream_session *owner; /* of a BACKEND_SESSION, while that lives */
    uint64_t client_id;             /* of a BACKEND_KEYED that is a named client's; or 0 */

    /* While a child is replaced, a spare backend starts the new child and then keeps the old one.
     */
    struct backend *spare_of;  /* of a spare: a reference */
    struct backend *successor; /* the spare whose child is starting: a reference, or NULL */

    /* Of a child that is started on demand. */
    struct timer *idle; /* made when first needed */
    uint64_t used_ms, slots;

    TAILQ_HEAD(, upstream_call) calls; /* oldest first */
    size_t request_count;
    uint64_t first_client; /* 0 until there is one */
    bool had_several;
    struct roots roots;
    struct subscriber for_cache; /* to the resources that are cached */
    bool lacks_roots;            /* it asked for them while no client was listening */
    int severity; /* that a legacy upstream is to log from; SEVERITY_NONE: it has not been told */

    /* Private. */
    size_t references;
    bool is_kept;   /* it has a reference for as long as its named client exists */
    struct buf key; /* empty unless it is in `by_key` */
    struct table_node node;
    LIST_ENTRY(backend) entry;
    TAILQ_ENTRY(backend) unused_entry;
    struct timer *expiry;
};

/* Makes the pool, and starts to open it. */
void backends_open(struct backends *set);
void backends_free(struct backends *set);

/* The backend that holds the sessions and subscriptions of those who use this one. */
static inline struct backend *backend_primary(struct backend *backend)
{
    if (backend->kind == BACKEND_POOLED)
        return backend->set->primary;
    return backend->spare_of != NULL ? backend->spare_of : backend;
}

/* Among the tasks of those who use this backend. `id` is JSON. */
static inline const struct task_record *backend_find_task(struct backend *backend, struct span id)
{
    return task_by_id(&backend->set->tasks, backend_primary(backend)->number, id);
}

/* The backends that may get a call for this one, from index 0 until NULL. */
static inline struct backend *backend_member(struct backend *backend, size_t index)
{
    if (backend->kind == BACKEND_POOLED && backend->spare_of == NULL)
        return index < backend->set->pool_size ? backend->set->pool[index] : NULL;
    return index == 0 ? backend : NULL;
}

/* Whether it is a child that is started on demand, for one session or one named client. */
static inline bool backend_is_own_child(const struct backend *backend)
{
    return backend->kind != BACKEND_POOLED && upstream_is_child(backend->set->upstream);
}

/* Whether no second client can ever use it. */
static inline bool backend_has_one_client(const struct backend *backend)
{
    return backend->kind == BACKEND_SESSION || backend->set->upstream->config.has_one_client;
}

/* Each gives a reference. A new backend does not open until it is used. */
struct backend *backend_shared(struct backends *set, const struct caller *caller);
struct backend *backend_for_session(struct backends *set, const struct caller *caller,
                                    struct span version);
struct backend *backend_new_spare(struct backend *backend);
struct backend *backend_ref(struct backend *backend);

/* Never frees at once, so that any callback may call it. */
void backend_unref(struct backend *backend);

/* If callers share it by key, those who come later get a new one. */
void backend_retire(struct backend *backend);

/* Gives up the child that was being started in place of this one, if there is any. */
void backend_drop_successor(struct backend *backend);

/* What the upstream keeps for those who use this backend. */
struct upstream_state backend_state(struct backend *backend);

/* Adds what the backend knows about a response that it has just received. */
void backend_describe_reply(struct backend *backend, struct upstream_reply *reply);

/* If a backend has only ever had one client, there is no doubt whom a message is for. */
void backend_note_client(struct backend *backend, uint64_t client);

/* The connection has opened: repeats the log level and the subscriptions, and forgets the roots. */
void backend_renew(struct backend *backend);

/* Has a legacy upstream send log messages of this severity, also after it restarts. */
void backend_want_logs(struct backend *backend, int severity);

/* The server has asked for them, or has been told that they changed. */
void roots_unsettle(struct roots *roots, bool is_request);

/* The client's result, or absent if the request was refused. */
void roots_settle(struct roots *roots, struct span result);
