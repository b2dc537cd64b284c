/* What the users of upstream.h hand in, and what they get back. */
#pragma once

#include "base/blob.h"
#include "base/key.h"
#include "proxy/rpc/message.h"

/* Who asks. All borrowed. {0} is the proxy itself. */
struct caller {
    enum era era;
    struct span headers;      /* its identity: the forwarded headers, each "name: value\r\n" */
    struct span capabilities; /* JSON, or absent */
    struct span info;         /* clientInfo as JSON, or absent */
    struct span log_level;    /* of a modern request: a JSON string, or absent */
    struct upstream_session *session; /* of a legacy client that has one */
    uint64_t client_id;               /* of a named client; 0 for all others */
};

/* Copies the caller's spans and `others` into the empty buffer `bytes`, and points them there. JSON
 * is compacted, since a child takes one message a line. The first of `others` is plain text. */
void caller_copy(struct buf *bytes, struct caller *caller, struct span *const *others,
                 size_t count);

/* The child, pool or upstream session that serves a caller, and may remember what it was told. */
struct upstream_state {
    bool exists;      /* not at a stateless URL or a REST bridge; all is zero then */
    bool has_written; /* it has been sent a call to a tool that is not known to read */
    struct key id;    /* never the same after a restart or a lost session, or in another process */
};

/* What the upstream remembers of a caller, and so may answer by. */
struct caller_state {
    struct upstream_state upstream;
    bool has_roots;
    struct key roots;
    uint64_t roots_apply_ms; /* until then, it may still answer by the roots that it had before */
    uint64_t session[2];     /* differs for each session, and after the upstream has lost one */
};

/* What the upstream says to one client unasked. `method` is a JSON string. */
struct upstream_listener {
    /* Progress comes only to a call whose params had a progressToken. The receiver puts its own in
     * place of the one in `params`, and likewise its own subscriptionId. */
    void (*on_notification)(void *context, struct span method, struct span params);

    /* Sampling, elicitation, roots or the like, which the caller has declared that it can answer.
     * Returns whether it reached the client, who answers through upstream_answer(). */
    bool (*on_server_request)(void *context, uint64_t number, struct span method,
                              struct span params);
};

struct upstream_hooks {
    /* It became usable (also anew, after a restart), or stopped being so. */
    void (*on_usable)(void *context, bool usable);

    /* A list_changed or resources/updated notification came, before any client hears it. */
    void (*on_change)(void *context, struct span method);
    void *context;

    /* Somebody else has signed in, or nobody is now: see upstream_account(). May be NULL. */
    void (*on_account)(void *context);

    /* Every child that upstream_restart() outdated has been replaced. May be NULL. */
    void (*on_restarted)(void *context);
};

struct upstream_request {
    const struct caller *caller;
    struct span method;       /* plain text */
    struct span params;       /* a JSON object, or absent; META_OPTIONS is left out on sending */
    struct span input_schema; /* of the tool that is called, for Mcp-Param headers; or absent */
    bool urgent;              /* the proxy's own: does not wait for max_concurrent */
    bool is_read;             /* a call to a tool that is known only to read */
    uint64_t deadline_ms;     /* by loop_now_ms(), or 0: it is refused if it is still queued then */

    /* NULL, or compact JSON to send in place of params.arguments. Large arguments come this way,
     * so that the loop thread neither parses nor walks them. */
    struct blob *arguments;

    uint64_t *sent_count; /* NULL, or a counter that grows by one if the request is really sent */
};

struct upstream_reply {
    enum {
        REPLY_RESULT,  /* `text` is the result, an object of any depth */
        REPLY_ERROR,   /* `text` is the JSON-RPC error object */
        REPLY_BODY,    /* of a tools/call to a REST bridge: any bytes, with their `status` */
        REPLY_FAILURE, /* no answer: `text` says why for people, and `status` is 413, 429, 502 to
                          504, or, only if the caller's Authorization was forwarded, 401 or 403 */
    } kind;
    struct span text;
    struct blob *owner; /* holds `text`; take a reference to keep it */
    int status;
    struct span challenge;  /* WWW-Authenticate, with a 401 or 403 */
    unsigned retry_after_s; /* with a 429 or 503 of any kind; 0 if it is not known */
    struct span as_sent;    /* a result before it was made compact and strict; absent if the same */

    /* From here on: what happened during the call. */
    bool asked;          /* the upstream asked for input on the way, answered or not */
    bool may_have_asked; /* it was refused input, for this call or for another that ran beside it */
    bool logged_trouble; /* the server logged a line that matches suspect_log */
    bool overlapped;     /* with suspect_log: it ran other calls too, which may have caused that */
    bool is_outdated;    /* the child began before the last upstream_restart() */
    struct upstream_state state; /* that answered */
};

/* A task that a call began. */
struct upstream_task {
    struct span tool; /* plain text; empty if it was no tool's */
    uint64_t client_id;
    bool is_read; /* as in the request */
};

/* A call that upstream_call() has begun. */
struct upstream_call;

/* Ends a call without a reply, and tells the upstream if forward_cancel says so. May be called from
 * any callback but that call's own on_reply. */
void upstream_cancel(struct upstream_call *call);

/* Moves the request's `deadline_ms`, so that the queue keeps the call for one who came later. */
void upstream_set_deadline(struct upstream_call *call, uint64_t deadline_ms);

/* A caller has stopped waiting. True if the call is still queued, so cancelling loses nothing. */
bool upstream_caller_left(struct upstream_call *call);

/* Nobody waits any more, but a late reply is welcome: the call stops counting towards
 * max_concurrent. False, with nothing changed, if it has not been sent yet. Of too many such
 * calls, the oldest fails. */
bool upstream_let_linger(struct upstream_call *call);
