/*
 * A call is one request from a client, or from the proxy itself: a tool call, or any other MCP
 * request. Whichever frontend it came from, it takes the steps of call.c, which alone changes its
 * state and runs `done`.
 */
#pragma once

#include "proxy/core/pipeline.h"
#include "proxy/core/view/delivery.h"

enum call_state {
    CALL_POLICY, /* finds the rule; checks the client, the options and the rate */
    CALL_KEY,    /* hashes the arguments */
    CALL_LOOKUP, /* finds the entry, by key or by cursor */
    CALL_FETCH,  /* joins a flight, or starts one */
    CALL_STALE,  /* picks a stored answer in place of a failure */
    CALL_VIEW,   /* takes the stored body, or another view of the answer */
    CALL_COMMIT, /* holds a write's reply until its invalidation is committed */
    CALL_DONE,
    CALL_STATES,
};

/* For each state, a bit for each that may follow it. */
extern const unsigned call_transitions[CALL_STATES];

struct call {
    /* The owner zeroes the call, and sets these three. */
    struct request request;

    /* May be NULL. Runs once the request has its policy, with the endpoint or, if the upstream has
     * never listed the name, NULL. It may still set `arguments` and `options`. If it returns false,
     * the call is done, with whatever it has put in `served`. */
    bool (*prepare)(struct call *call, const struct endpoint *endpoint);

    /* Runs once, from the loop, unless call_start() returned true or the call has been ended. */
    void (*done)(struct call *call);

    struct served served; /* valid once the call is done */

    /* The rest belongs to call.c. Features may read it, and set what their hooks name. */
    struct pipeline *pipeline;
    enum call_state state;
    struct wait wait;
    unsigned next_feature;           /* the slot at which `admit` goes on */
    bool is_retry;                   /* it has started again, since our tool list was outdated */
    const struct endpoint *endpoint; /* NULL unless the upstream has listed the tool */
    uint64_t cursor_id;              /* of the answer that its cursor reads, or 0 */
    struct buf scratch;              /* what `delivery` points into, or why the key was refused */
    struct flight *flight;           /* a reference, from FETCH on */
    struct delivery delivery;
};

/* Returns true if the call is done at once, as a hit or a refusal is; `done` then never runs.
 * Otherwise `done` runs later. */
bool call_start(struct pipeline *pipeline, struct call *call);

/* For a request that is done, and whose reply holds the result of a task: goes on as a call to the
 * task's tool, with the same options, and returns as call_start() does. Both are borrowed. */
bool call_continue_as_task(struct call *call, struct span tool,
                           const struct upstream_reply *result);

/* Its client has hung up. True if ending the call loses nothing: it is still queued for the
 * upstream, or others wait for the same answer. */
bool call_hang_up(struct call *call);

/* Every call that was started is ended once. This releases its answer or, if it has none yet,
 * stops waiting for one. It runs no callback. */
void call_end(struct call *call);
