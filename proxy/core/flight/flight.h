/*
 * A flight is one upstream call with any number of waiting calls. It belongs to no client: if a
 * tool's answer can be stored, the flight goes on when they have all left, even past its timeout.
 *
 *   PREPARING ─► ASKING ─► (OVERDUE) ─► BUILDING ─► CONFIRMING ─► STORING ─► DONE
 *
 * Only flight.c changes its state. Unless it says so, no function here runs a callback.
 */
#pragma once

#include "proxy/core/call_request.h"
#include "proxy/core/entry/write.h"
#include "proxy/core/pipeline.h"

enum flight_state {
    FLIGHT_PREPARING,  /* features run before the upstream is asked, and may have the answer */
    FLIGHT_ASKING,     /* the upstream has the call */
    FLIGHT_OVERDUE,    /* it still has, but those who asked have timed out or left */
    FLIGHT_BUILDING,   /* the reply is being normalized */
    FLIGHT_CONFIRMING, /* features judge the answer */
    FLIGHT_STORING,    /* the entry is being written; callers that need no cursor have the answer */
    FLIGHT_DONE,
    FLIGHT_CANCELLED,
    FLIGHT_STATES,
};

/* For each state, a bit for each that may follow it. */
extern const unsigned flight_transitions[FLIGHT_STATES];

/* What calls must have in common to share a flight. */
struct flight_key {
    struct key key;
    struct generations generations;
    const struct upstream_session *session; /* if the answer may depend on it; else NULL */
};

struct flight {
    struct pipeline *pipeline;
    enum flight_state state;
    unsigned references; /* its own until it ends, its callers', and that of a write to the store */

    struct request request; /* a copy of the leader's; it has a session only while that waits */
    struct blob *request_bytes;
    struct flight_key key;
    struct table_node node;
    bool is_joinable;

    struct waits waiters;
    size_t waiter_count;
    struct wait *leader; /* the waiter whose request is sent, until it leaves */

    struct wait wait;      /* its own: for a feature, or for the store */
    unsigned next_feature; /* the slot at which the hook goes on after that wait */
    union {
        void *pointer;
        uint64_t number;
    } slots[FEATURES_MAX]; /* each feature's own; 0 at first */

    struct upstream_call *upstream; /* NULL unless the upstream has the call */
    struct timer *timer;
    uint64_t started_ms;
    uint64_t deadline_ms; /* when it becomes overdue; once it is, when it is cancelled */
    uint64_t timer_ms;    /* the earliest deadline, its own or a waiter's */

    /* The reply keeps its owner, a reference, only if it is a failure or may be passed on as it
     * came: a JSON-RPC error, a task, or a result that asks for input. */
    struct upstream_reply reply;
    struct cached_response response;
    const char *suspect; /* a constant that tells a model why the answer may be wrong, or NULL */
    struct key cursor_key;
    struct view_request view; /* in which the response is built */

    struct cache_write write;
    enum not_stored not_stored;
    bool is_stored;
    bool has_invalidated; /* so its callers are answered only once that is committed */
};

/* The flight that has, or will have, the answer for this request's key; or NULL. */
struct flight *flight_find(struct pipeline *pipeline, const struct request *request,
                           struct generations generations);

/* Whether the request would do well to wait for that flight, in place of starting another. */
bool flight_is_worth_joining(const struct flight *flight, const struct request *request);

/*
 * Starts a flight, and returns a reference. With `generations`, its answer may be stored under the
 * request's key, and it takes the place of any other flight for that. `leader` may be NULL.
 */
struct flight *flight_start(struct pipeline *pipeline, const struct request *request,
                            const struct generations *generations, struct wait *leader);

/* The wait ends with WAIT_DONE when the flight has its answer or, if it has that already, when it
 * has stored it. Before that, it may end with WAIT_TIMED_OUT or WAIT_ASK_ALONE. */
void flight_join(struct flight *flight, struct wait *wait);

struct flight *flight_ref(struct flight *flight);
void flight_unref(struct flight *flight); /* accepts NULL */

/* The only way to lower what may be stored. The first reason is the one that callers are told. With
 * NOT_STORED_PRIVATE, all but the leader are woken to ask for themselves. */
void flight_refuse(struct flight *flight, enum not_stored reason);

static inline bool flight_has_answer(const struct flight *flight)
{
    return flight->state == FLIGHT_STORING || flight->state == FLIGHT_DONE;
}

/* The code of its failure, of whatever kind, or 0. */
static inline int flight_code(const struct flight *flight)
{
    return flight->reply.kind == REPLY_FAILURE ? flight->reply.status
                                               : flight->response.answer.code;
}

/* Other codes, such as 400 and 404, are what a working tool says to some arguments. */
static inline bool code_is_upstream_failure(int code)
{
    return code == 429 || code >= 500;
}
