/*
 * The upstream, made to look like one ideal server that speaks both eras, whatever it is: a child,
 * Streamable HTTP, HTTP+SSE or a REST bridge. Everything runs on the default loop.
 *
 * It issues its own ids and progress tokens, and writes the protocol's `_meta` members itself. Any
 * method passes through, but these are answered in whatever way the pairing of eras needs:
 *
 *   server/discover        for callers of both eras, in place of `initialize`. The result has
 *                          `capabilities` (those we can carry to this caller), `instructions` and
 *                          the serverInfo in `_meta`.
 *   logging/setLevel, resources/subscribe, resources/unsubscribe     for a session
 *   subscriptions/listen   a call that lasts until it is cancelled; its first notification is the
 *                          acknowledgment, which always grants toolsListChanged
 *
 * A legacy caller is asked for input by on_server_request, a modern one by an input_required
 * result.
 *
 * No callback runs inside a function of this header, except where it says so. Spans handed to a
 * callback are compact, strict JSON, and die when it returns. Spans handed in are copied, and may
 * hold white space.
 */
#pragma once

#include "base/incident.h"
#include "config/config.h"
#include "proxy/upstream/caller.h"

struct upstream;

/* The upstream as a whole */

/* NULL if a command cannot be started at all or the settings are unusable; `why` gains the cause.
 * An address that does not answer is no such case. `config` must outlive it. */
struct upstream *upstream_new(const struct upstream_config *config,
                              const struct upstream_hooks *hooks, struct buf *why);

/* Takes up the keys that need no restart, and keeps no pointer into this `config`. */
void upstream_configure(struct upstream *upstream, const struct upstream_config *config);

/*
 * Fails every call (503; a subscriptions/listen gets its closing result), now and from now on, ends
 * the sessions, and stops the child and its descendants within a bound. Then `stopped` runs.
 */
void upstream_stop(struct upstream *upstream, void (*stopped)(void *context), void *context);

/* After `stopped`, and once every session is freed. */
void upstream_free(struct upstream *upstream);

/* Starts a new child in place of each that runs. It takes over once it is ready, and the old one
 * finishes its calls. Does nothing at a URL. */
void upstream_restart(struct upstream *upstream);

struct upstream_status {
    bool usable;
    bool is_restarting;      /* a child that upstream_restart() outdated still takes calls */
    const char *transport;   /* for people: "stdio", "Streamable HTTP", ...; "" while unknown */
    const char *version;     /* the protocol revision; "" while unknown, and for REST */
    const char *name;        /* the server's own; "" while unknown */
    const char *problem;     /* why it is not usable, without secrets; or "" */
    struct span last_output; /* the last lines on standard error of the last child that died */
    const char *sign_in;     /* what is wrong with the OAuth sign-in and what to do, or "" */
    bool needs_sign_in;      /* somebody has to run `login`, and `sign_in` has the command */
    uint64_t restarts, running, queued;
    uint64_t frozen_ms; /* the silence of a child that answers neither a request nor a ping, or 0 */
    const struct incident *last_loss; /* why a child last died, or the connection was last lost */
};

struct upstream_status upstream_status(const struct upstream *upstream);

/* Stands for whoever is signed in with OAuth, whose answers are theirs alone. Empty if nobody. */
struct span upstream_account(const struct upstream *upstream);

/* Tells every session and subscription that the tool list changed. Runs their callbacks. */
void upstream_announce_tools(struct upstream *upstream);

struct caller_state upstream_caller_state(struct upstream *upstream, const struct caller *caller);

/* A named client is gone: its child or its session ends once nobody uses it. */
void upstream_forget_client(struct upstream *upstream, uint64_t client_id);

/* The caller's task with this taskId (JSON), else anybody's, else NULL. It lasts until the next
 * callback. */
const struct upstream_task *upstream_find_task(struct upstream *upstream,
                                               const struct caller *caller, struct span id);

/* Grows whenever the roots of any caller may have changed. */
uint64_t upstream_roots_changes(const struct upstream *upstream);

/* Subscribes to a resource (a JSON string) for the cache's sake, if the upstream allows that. Its
 * updates then come to on_change. Of too many, the oldest is dropped. */
void upstream_watch_resource(struct upstream *upstream, const struct caller *caller,
                             struct span uri);

/* Sessions of legacy clients. Making one is cheap: nothing is sent until it is used. */

struct upstream_session *upstream_session_new(struct upstream *upstream,
                                              const struct caller *caller, struct span version,
                                              const struct upstream_listener *listener,
                                              void *context);

/* Whether the client has a stream open for messages that belong to no call. */
void upstream_session_listen(struct upstream_session *session, bool listening);

/* Its listener hears no more. Calls that were made on it go on. */
void upstream_session_free(struct upstream_session *session);

/* A client's response (its `result` or `error`). Ignored unless this session was asked that. */
void upstream_answer(struct upstream_session *session, uint64_t number,
                     const struct rpc_message *response);

/* A client's notification, other than initialized and cancelled. `method` is plain text. */
void upstream_notify(struct upstream *upstream, const struct caller *caller, struct span method,
                     struct span params);

/* Calls */

/*
 * `on_reply` runs exactly once, later, and the call is gone when it does; a refusal by the queue or
 * an upstream that is down is a reply too. There is no timeout here. `listener` may be NULL.
 */
struct upstream_call *
upstream_call(struct upstream *upstream, const struct upstream_request *request,
              const struct upstream_listener *listener,
              void (*on_reply)(void *context, const struct upstream_reply *reply), void *context);
