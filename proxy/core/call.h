/*
 * A call is one request for a tool, from any face.
 *
 *   call_start ─► lobby? ─► policy ─► key ─► store ── fresh ──► deliver ─► done
 *                                              └── flight ─► upstream ──┘
 */
#pragma once

#include "proxy/core/cached_response.h"
#include "proxy/core/options.h"
#include "proxy/core/registry.h"

/* How a call ended. Everything in it dies when `done` returns. */
struct served {
    /* Either a record, or for MCP alone a JSON-RPC error or unfinished result to pass on. */
    const struct cached_response *response;
    const struct upstream_reply *passed;

    bool refused;    /* the record is a failure of ours that MCP calls invalid params */
    bool structured; /* MCP is to send the envelope as structuredContent too */
    enum outcome outcome;
    uint64_t age_ms;       /* if the outcome is from the cache */
    int64_t ttl_ms;        /* likewise: what is left of it; negative once stale */
    int denial;            /* the upstream's 401 or 403 to the caller's own Authorization, or 0 */
    struct span challenge; /* its WWW-Authenticate */
};

struct call {
    /* The face zeroes the call, sets these, and keeps what they borrow until the call is over. */
    struct caller caller;
    struct span name;      /* plain text */
    struct span arguments; /* a valid JSON object no deeper than CALL_DEPTH_MAX, or absent */
    struct span params;    /* of an MCP request, to be passed on whole; or absent */
    struct call_options options;
    bool personal;   /* a retry or a task: neither cached nor shared */
    bool wants_bare; /* REST: always a record, of which only `envelope` and the numbers are set */
    bool is_ours;    /* a watch's poll: uncached, uncut and not counted */
    const struct upstream_reply *given;       /* a task's result: the upstream is not asked */
    const struct upstream_listener *listener; /* may be NULL */
    void *context;                            /* for the listener */

    /*
     * May be NULL. Runs once `policy` is set, with the endpoint or, if the upstream has never
     * listed the name, NULL. It may still set `arguments`. To refuse, it calls call_abandon(),
     * answers the client itself, and returns false.
     */
    bool (*prepare)(struct call *call, const struct endpoint *endpoint);

    /* Runs once, perhaps inside call_start(), and may free the call. */
    void (*done)(struct call *call, const struct served *served);

    struct core *core;
    enum { CALL_RUNNING, CALL_IN_LOBBY, CALL_IN_FLIGHT, CALL_RENDERING } state;
    bool has_awaited_catalog;
    struct policy *policy; /* a reference */
    struct key key;
    enum outcome outcome;
    uint64_t started_us, deadline_ms;
    struct flight *flight;   /* while in one */
    struct derivation *view; /* while rendering */
    TAILQ_ENTRY(call) link;  /* in the lobby or a flight */
};

TAILQ_HEAD(calls, call);

#define CALL_DEPTH_MAX 128

void call_start(struct core *core, struct call *call);

/* The client no longer wants the answer: `done` will not run. */
void call_abandon(struct call *call);

/* Takes up a call that has waited in the lobby. */
void call_resume(struct call *call);
