/*
 * A binding is one upstream connection, with the calls and subscriptions that share it. Children
 * serve everybody, unless each session has its own. At a URL, a legacy session has its own unless
 * the upstream is stateless, and other callers share one with those of the same identity and
 * capabilities.
 */
#pragma once

#include "proxy/upstream/pace.h"
#include "proxy/upstream/roots.h"
#include "proxy/upstream/subscriptions.h"
#include "proxy/upstream/task_owner.h"

struct binding;

struct bindings {
    struct upstream_context *upstream;
    const struct connection_hooks *hooks;                 /* each gets the binding as its context */
    void (*on_subscriptions)(struct subscriptions *subs); /* their `on_progress` */
    void (*on_tool_called)(struct binding *binding, const struct fault *fault);
    struct binding *home;  /* the proxy's own, always open */
    struct binding **pool; /* the home binding, and one for each further child of `processes` */
    size_t pool_size;
    struct buf declared; /* with --stdio, the capabilities of the client, once it has spoken */
    struct retry_hint {
        uint32_t hash;           /* of a requestState */
        struct binding *binding; /* in the pool, which issued it */
    } retry_hints[1024];
    struct pace *pace; /* of all but the children of sessions */
    LIST_HEAD(, binding) all;
    struct table shared;          /* those that callers share, by key */
    TAILQ_HEAD(, binding) unused; /* shared ones without a reference, oldest first */
    size_t unused_count;
    uint64_t last_client, last_server_request;
    uint64_t roots_changes;
    bool uses_roots; /* the upstream has asked some client for them */
};

struct binding {
    struct bindings *set;
    struct connection conn;
    struct subscriptions subs;
    struct upstream_session *owner; /* while that lives, if the binding is a session's own */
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
    struct buf params; /* the bytes behind the connection's params; the key of a shared binding */
    struct table_node node;
    LIST_ENTRY(binding) entry;
    TAILQ_ENTRY(binding) unused_entry;
    struct timer *expiry;
};

/* Makes the pool, and starts to open it. */
void bindings_open(struct bindings *set);

/* The binding that holds the sessions and subscriptions of those who use this one. */
static inline struct binding *binding_primary(struct binding *binding)
{
    return binding->is_pooled ? binding->set->home : binding;
}

/* Whether it is a child that was started for one session. */
static inline bool binding_is_own_child(const struct binding *binding)
{
    return binding->is_private && upstream_is_child(binding->set->upstream);
}

/* Whether no second client can ever use it. */
static inline bool binding_has_one_client(const struct binding *binding)
{
    return binding->is_private || binding->set->upstream->config.has_one_client;
}

/* Each gives a reference. The caller's spans must be compact. */
struct binding *binding_shared(struct bindings *set, const struct caller *caller);
struct binding *binding_for_session(struct bindings *set, const struct caller *caller,
                                    struct span version);

/* If callers share it by key, those who come later get a new one. */
void binding_retire(struct binding *binding);

struct binding *binding_ref(struct binding *binding);

/* Never frees at once, so that any callback may call it. */
void binding_unref(struct binding *binding);

/* If a binding has only ever had one client, there is no doubt whom a message is for. */
void binding_note_client(struct binding *binding, uint64_t client);

/* The connection has opened: repeats the log level and the subscriptions, and forgets the roots. */
void binding_renew(struct binding *binding);

/* Has a legacy upstream send log messages of this severity, also after it restarts. */
void binding_want_logs(struct binding *binding, int severity);

void bindings_reset_others(struct bindings *set, const struct fault *fault);
void bindings_free(struct bindings *set);
