/* A call, from the queue to its reply. */
#pragma once

#include "proxy/upstream/binding.h"

enum call_state {
    CALL_QUEUED,      /* for max_concurrent */
    CALL_WAITING,     /* for its link to open */
    CALL_SENT,        /* the errand is outstanding */
    CALL_GATHERING,   /* a legacy client's answers to a modern upstream's questions */
    CALL_PARKED,      /* a modern client has a legacy upstream's question, and is to call again */
    CALL_SUBSCRIBING, /* for the feed */
    CALL_LISTENING,   /* an acknowledged subscriptions/listen */
    CALL_REPLYING,    /* `reply` goes out in the next callback */
    CALL_ABANDONED,   /* cancelled; but the upstream may still be at work on it */
};

struct upstream_call {
    struct upstream *upstream;
    struct route *route;
    enum call_state state;
    uint64_t client; /* callers without a session cannot be told apart: each call is a new one */

    struct caller caller; /* its session is referenced, and all spans are in `bytes` */
    struct span method, params, input_schema;
    struct buf bytes;
    const struct upstream_listener *listener; /* NULL while nobody listens */
    void (*on_reply)(void *context, const struct upstream_reply *reply);
    void *context;

    bool urgent, lingers, asked;
    bool has_slot; /* counts towards max_concurrent */
    bool resent;   /* after a forgotten session */
    struct errand errand;
    struct upstream_reply reply; /* held for later; `owner` is NULL until there is one */
    struct timer *timer;         /* made when first needed */

    struct subscriber subscriber; /* of subscriptions/listen */

    /* Input from a legacy client: rounds.c */
    unsigned rounds;
    size_t unanswered;
    struct buf retry;   /* members that go into the next request's params */
    bool has_responses; /* the last of them is inputResponses, not yet closed */

    /* Input from a modern client: park.c */
    char request_state[49];
    struct table_node node;

    LIST_ENTRY(upstream_call) entry;
    TAILQ_ENTRY(upstream_call) place; /* in the queue, and then among the route's calls */
};

/* Of the functions here, only call_answer() calls back. */

/* Takes the caller's side of a request: at first, and again when a parked call is resumed. */
void call_adopt(struct upstream_call *call, const struct upstream_request *request);

/* Enters a state, in which the timer runs out after `ms`. */
void call_wait(struct upstream_call *call, enum call_state state, uint64_t ms);

/* Runs on_reply, which the caller has then had. */
void call_answer(struct upstream_call *call, struct upstream_reply reply);

/* These reply in the next callback; a parked call keeps the reply until it is resumed. */
void call_reply_json(struct upstream_call *call, bool is_error, struct span json);
void call_reply_error(struct upstream_call *call, int code, const char *message);
void call_reply_fault(struct upstream_call *call, const struct fault *fault);

/* Whether the upstream may be at work on it. */
static inline bool call_may_run(const struct upstream_call *call)
{
    return call->errand.id != 0;
}

void calls_on_open(struct route *route);
void calls_on_down(struct route *route, const struct fault *fault);

/* Starts queued calls while there is room. */
void calls_admit(struct upstream *upstream);
void calls_stop(struct upstream *upstream);
void calls_free(struct upstream *upstream);
