/* The JSON-RPC client on one transport: it issues ids, and matches responses to requests. */
#pragma once

#include "base/table.h"
#include "proxy/upstream/transport/transport.h"

struct completion {
    struct upstream_reply reply; /* a failure has only its kind, and `failure` */
    const struct failure *failure;
    bool needs_input; /* the result is input_required */
    bool lacks_id;    /* the response came without one */
    uint64_t id;      /* of a request that has a response; it was also its progress token */
};

/* A request that awaits its response. It lives inside its owner. */
struct pending_request {
    void (*on_end)(struct pending_request *pending, const struct completion *completion);
    struct upstream_call *call; /* that it belongs to; NULL if it is our own */
    uint64_t id;                /* 0 unless it is outstanding */
    bool is_idle_stream;        /* a subscription that has been acknowledged */
    struct table_node node;
    TAILQ_ENTRY(pending_request) entry;
};

struct rpc_client {
    struct transport *transport; /* NULL unless the connection is opening or open */
    void (*on_message)(void *context, struct pending_request *origin, const struct rpc_message *);
    void *context;
    uint64_t last_id;
    struct table ids;
    TAILQ_HEAD(, pending_request) pending; /* oldest first */

    /* What has happened since the upstream's last message. All is 0 until a request is sent. */
    struct silence {
        uint64_t since_ms;           /* when the first request was sent */
        uint64_t pinged_ms, ping_id; /* of the ping that went after it */
        bool has_given_up;           /* on a call: it was cancelled, or it timed out */
        bool has_timed_out;
        bool has_blocked_others; /* a call that went after the ping has been given up too */
    } silence;

    /* Notifications, and requests that nobody awaits, which the upstream may not have read yet.
     * Some servers answer those they do not know with an error that has no id. */
    struct {
        unsigned count;
        uint64_t after_id, sent_ms; /* of the latest */
    } unread;

    uint64_t
        response_hashes[8]; /* of our latest responses, to recognize them in the upstream's log */
    size_t response_count;
};

/* Removes the request `id` and returns it, if it is outstanding. */
struct pending_request *rpc_client_take(struct rpc_client *rpc, uint64_t id, bool answered);
void pending_fail(struct pending_request *pending,
                  const struct failure *failure); /* accepts NULL */

/* For an ARRIVED_MESSAGE or an ARRIVED_BODY. False for an error that names no request of ours. */
bool rpc_client_receive(struct rpc_client *rpc, const struct arrival *arrival);

/* If this noise was meant as an error response, its request need not wait for another. */
void rpc_client_fail_garbled(struct rpc_client *rpc, const struct arrival *arrival);

/* Nobody waits any more for a request that is outstanding. */
void rpc_client_note_given_up(struct rpc_client *rpc, uint64_t id, bool has_timed_out);

/* The rest need a transport. */

static inline enum era rpc_client_era(const struct rpc_client *rpc)
{
    return rpc->transport->era;
}

/* Whether the upstream's messages show by themselves which request they belong to. */
static inline bool rpc_client_has_streams(const struct rpc_client *rpc)
{
    return rpc->transport->type->end != NULL;
}

/* Writes the params of `initialize`. */
void rpc_client_write_hello(struct buf *out, struct span version, const struct client_meta *client);

/* With no `pending`, the response is ignored. A progress token is replaced by the request's id. */
void rpc_client_send(struct rpc_client *rpc, struct pending_request *pending,
                     const struct outgoing *request);
void rpc_client_notify(struct rpc_client *rpc, const struct outgoing *notification);
void rpc_client_respond(struct rpc_client *rpc, struct span id, struct span result,
                        struct span error);

/* Opens a legacy upstream's separate stream. False if all its messages come on one anyway. */
bool rpc_client_listen(struct rpc_client *rpc, struct pending_request *pending);

/* Asks the upstream to stop, unless closing the stream of the request says as much. */
void rpc_client_cancel(struct rpc_client *rpc, const struct pending_request *pending);

/* Stops waiting, if it is outstanding: `on_end` does not run. */
void rpc_client_end(struct rpc_client *rpc, struct pending_request *pending);
