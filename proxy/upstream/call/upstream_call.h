/*
 * A call to the upstream, from the queue to its reply. It is one state machine, and only
 * upstream_call.c changes its state. Whatever is not on every call's road is a feature, which
 * attaches at hooks and moves the call with the functions below.
 */
#pragma once

#include "proxy/upstream/queue/admission.h"
#include "proxy/upstream/session/server_request.h"

enum upstream_call_state {
    CALL_NEW,
    CALL_QUEUED,         /* it waits for a slot */
    CALL_AWAITING_CHILD, /* it waits for room under max_processes */
    CALL_CONNECTING,     /* it waits for its connection to open */
    CALL_SENT,           /* it waits for the upstream's response */
    CALL_CHECKING,       /* it has an error, and a ping is to tell whether the session was lost */
    CALL_COLLECTING,     /* a legacy client is answering a modern upstream's questions */
    CALL_SUSPENDED,      /* a modern client has a legacy upstream's question, and is to retry */
    CALL_HELD,           /* it was answered while suspended, and keeps the reply for that retry */
    CALL_SUBSCRIBING,    /* it waits for its backend's subscriptions */
    CALL_LISTENING,      /* an acknowledged subscriptions/listen */
    CALL_REPLYING,       /* `reply` is ready to go out */
    CALL_CANCELLED,      /* but the upstream may still be at work on it */
};

typedef void upstream_call_step(struct upstream_call *call);

/* Each hook may be NULL. They run in the order of the features. */
struct call_feature {
    /* Whether the call asks no work of the upstream, and so needs no room under max_concurrent. */
    bool (*needs_no_slot)(const struct upstream_call *call);

    /* It leaves the queue, and may move to another backend. True if the feature takes the call. */
    bool (*route)(struct upstream_call *call);

    /* Its connection is open, or with a failure is down. True if the feature takes the call. */
    bool (*serve)(struct upstream_call *call, const struct failure *outage);

    /* May change the request. `scratch` lasts until it is sent, and is for one feature alone. */
    void (*before_send)(struct upstream_call *call, struct outgoing *request, struct buf *scratch);

    /* `call->reply` has the response or the failure. A feature that moves the call to
     * another state is the last to see it. */
    void (*on_completion)(struct upstream_call *call, const struct completion *completion);

    /* It is cancelled, or about to be freed. This may run twice. */
    void (*on_end)(struct upstream_call *call);
};

struct upstream_calls {
    struct backends *backends;
    const struct call_feature *const *features; /* until NULL */
    struct admission admission;
    uint64_t shared_slots; /* that are taken at all but the children of sessions */
    struct timer *review;  /* of the queue, while it is not empty */
    LIST_HEAD(, upstream_call) all;

    /* Of features. */
    struct table suspended; /* input_bridge.c: by requestState */
    struct paging *paging;  /* result_filter.c */
};

struct upstream_call {
    enum upstream_call_state state;
    struct upstream_calls *set;
    struct backend *backend; /* a reference */
    uint64_t client; /* callers without a session cannot be told apart: each call is a new one */
    struct caller caller; /* its session is referenced, and all spans are in `bytes` */
    struct span method, params, input_schema;
    struct buf bytes;
    struct blob *arguments; /* a reference, as in struct upstream_request */
    uint64_t *sent_count;   /* as in struct upstream_request, until it has been counted */
    bool urgent, is_read;
    struct recipient recipient;
    void (*on_reply)(void *context, const struct upstream_reply *reply);

    struct queue_entry queued;
    struct pending_request pending;
    bool resent; /* after a forgotten session */

    /* `owner` is NULL until there is a reply. What it says about the call is filled in on the way.
     */
    struct upstream_reply reply;

    struct timer *timer; /* made when first needed */
    upstream_call_step *on_timer;
    LIST_ENTRY(upstream_call) entry;
    TAILQ_ENTRY(upstream_call) backend_entry;

    /* Of features. */
    struct subscriber subscriber;       /* local.c: of subscriptions/listen */
    struct input_bridge *input;         /* input_bridge.c: NULL until input is needed */
    struct pending_request ping;        /* lost_session.c */
    uint64_t pinged_opening;            /* lost_session.c: the connection's count of openings */
    uint64_t suspect_lines, calls_sent; /* server_log.c: the connection's counts, as it was sent */
};

/* The set, which is zeroed at first. The first two are in call_queue.c. */

void upstream_calls_init(struct upstream_calls *calls, struct backends *backends,
                         const struct call_feature *const *features);
void upstream_calls_enqueue(struct upstream_call *call);
void upstream_calls_stop(struct upstream_calls *calls);
void upstream_calls_free(struct upstream_calls *calls);

/* The backend's connection has opened, or with a failure has gone down. */
void upstream_calls_continue(struct backend *backend, const struct failure *outage);

/* The steps. Only upstream_call_suspend() calls back. */

struct upstream_call *upstream_call_submit(struct upstream_calls *calls,
                                           const struct upstream_request *request);

/* It has a slot, or needs none. */
void upstream_call_start(struct upstream_call *call);

/* Stops waiting for a call that has been sent, to bound how many there are. */
void upstream_call_drop(struct upstream_call *call, const char *why);

/* Sends the call as soon as its connection is open. */
void upstream_call_send(struct upstream_call *call);

/* The upstream has lost the session: sends the call once more if that can do no harm, and otherwise
 * replies. */
void upstream_call_resend(struct upstream_call *call, bool may_have_run);

/* For the feature that has taken the call: enters the state in which it waits for that feature. */
void upstream_call_wait(struct upstream_call *call, enum upstream_call_state state);

/* Gives the caller this result while the call runs on, until `retry` resumes it. */
void upstream_call_suspend(struct upstream_call *call, struct span result);
void upstream_call_resume(struct upstream_call *call, const struct upstream_request *retry);

/* These reply in the next callback; a suspended call keeps the reply until it is resumed. */
void upstream_call_reply_as_is(struct upstream_call *call); /* with `call->reply` */
void upstream_call_reply(struct upstream_call *call, bool is_error, struct span json);
void upstream_call_reply_error(struct upstream_call *call, int code, const char *message);
void upstream_call_fail(struct upstream_call *call, const struct failure *failure);

/* These change no state. */

/* For on_completion: takes the buffer over, as the result in place of the upstream's. */
void upstream_call_rewrite(struct upstream_call *call, struct buf *result);

/* Runs `step` after `ms`, in place of any step that was scheduled before. */
void upstream_call_schedule(struct upstream_call *call, uint64_t ms, upstream_call_step *step);

void upstream_call_move(struct upstream_call *call, struct backend *to);

/* Whether the upstream may be at work on it. */
static inline bool call_may_run(const struct upstream_call *call)
{
    return call->pending.id != 0;
}

static inline bool call_runs_tool(const struct upstream_call *call)
{
    return span_is(call->method, "tools/call");
}
