/*
 * A call, and the ways to answer it. It is three state machines: its ticket (admission.h), its
 * request (call_runner.c and local.c) and its input bridge (input_bridge.h).
 * Only call_answer() and upstream_call_finish() call back.
 */
#pragma once

#include "proxy/upstream/call/paging.h"
#include "proxy/upstream/queue/admission.h"
#include "proxy/upstream/session/server_request.h"

enum request_state {
    REQUEST_UNSENT,      /* it waits for a slot, or for the client's input */
    REQUEST_CONNECTING,  /* it waits for its connection to open */
    REQUEST_SENT,        /* it waits for the upstream's response */
    REQUEST_SUBSCRIBING, /* it waits for the backend's subscriptions */
    REQUEST_LISTENING,   /* an acknowledged subscriptions/listen */
    REQUEST_REPLYING,    /* `reply` is ready to go out */
    REQUEST_ABANDONED,   /* cancelled; but the upstream may still be at work on it */
};

typedef void call_step(struct upstream_call *call);

struct input_bridge {
    enum {
        INPUT_NONE,
        INPUT_COLLECTING, /* a legacy client is answering a modern upstream's questions */
        INPUT_SUSPENDED,  /* a modern client has a legacy upstream's question, and is to retry */
    } state;
    bool asked, may_have_asked; /* as in struct upstream_reply */

    unsigned retries;
    bool has_opened_url; /* the client was sent an elicitation in URL mode */
    size_t unanswered;
    struct buf members, responses; /* the next request's requestState and inputResponses */
    call_step *resend, *give_up;   /* once the client has answered, or has failed to retry */

    char request_state[49]; /* the key of a suspended call */
    struct table_node node;
};

struct upstream_calls {
    struct backends *backends;
    struct admission admission;
    struct timer *review; /* of the queue, while it is not empty */
    LIST_HEAD(, upstream_call) all;
    struct table suspended; /* by requestState */
    struct paging paging;
};

struct upstream_call {
    struct upstream_calls *set;
    struct backend *backend;
    uint64_t client; /* callers without a session cannot be told apart: each call is a new one */
    struct caller caller; /* its session is referenced, and all spans are in `bytes` */
    struct span method, params, input_schema;
    struct buf bytes;
    struct blob *arguments; /* a reference, as in struct upstream_request */
    uint64_t *sent_count;   /* as in struct upstream_request, until it has been counted */
    bool urgent;
    struct recipient recipient;
    void (*on_reply)(void *context, const struct upstream_reply *reply);

    struct ticket ticket;
    enum request_state state;
    struct input_bridge input;

    bool resent; /* after a forgotten session */
    struct pending_request pending;
    struct upstream_reply reply;  /* held for later; `owner` is NULL until there is one */
    struct subscriber subscriber; /* of subscriptions/listen */
    struct timer *timer;          /* made when first needed */
    call_step *on_timer;
    LIST_ENTRY(upstream_call) entry;
    TAILQ_ENTRY(upstream_call) backend_entry;
};

struct upstream_call *upstream_call_new(struct upstream_calls *set,
                                        const struct upstream_request *request);
void upstream_call_free(struct upstream_call *call);

/* Copies the caller's side of a request: at first, and again when a suspended call is resumed. */
void call_adopt(struct upstream_call *call, const struct upstream_request *request);

/* Runs `step` after `ms`, in place of any step that was scheduled before. */
void call_schedule(struct upstream_call *call, uint64_t ms, call_step *step);

/* Returns the input bridge to INPUT_NONE. The requestState of a suspended call no longer holds. */
void call_end_input(struct upstream_call *call);

/* Both run on_reply. upstream_call_finish() passes it `call->reply`, and then frees the call. */
void call_answer(struct upstream_call *call, struct upstream_reply reply);
void upstream_call_finish(struct upstream_call *call);

/* These reply in the next callback; a suspended call keeps the reply until it is resumed. */
void call_set_reply(struct upstream_call *call, const struct upstream_reply *reply);
void call_reply_json(struct upstream_call *call, bool is_error, struct span json);
void call_reply_error(struct upstream_call *call, int code, const char *message);
void call_reply_failure(struct upstream_call *call, const struct failure *failure);

/* Whether the upstream may be at work on it. */
static inline bool call_may_run(const struct upstream_call *call)
{
    return call->pending.id != 0;
}
