/* A request from the upstream that a client has yet to answer. Each is settled once. */
#pragma once

#include "proxy/upstream/session/upstream_session.h"

#define CAPABILITY_UNDECLARED "the client has not declared the capability for this request"

struct server_request {
    TAILQ_ENTRY(server_request) entry;
    struct backend *backend;
    bool is_for_roots;
    uint64_t number;                  /* by which the client knows it */
    struct blob *id;                  /* the upstream's id, or its key in inputRequests */
    struct recipient *call;           /* NULL if there is none, or it has ended */
    struct upstream_session *session; /* NULL for a modern client */
    struct blob *text;                /* for a modern client: {"method":..,"params":..} */

    /* Takes the answer if this came in an input_required result. If NULL, the upstream gets it. */
    void (*on_input)(struct recipient *call, struct span key, struct span result,
                     struct span error);
};

/* Makes room by refusing the backend's oldest. */
struct server_request *server_request_new(struct backend *backend, struct span id,
                                          struct recipient *call, struct upstream_session *session);

/* NULL if it has been settled. */
struct server_request *server_request_find(const struct backends *set, uint64_t number);

/* Puts it to a legacy client, or refuses it. Calls back; the request may be gone afterwards. */
void server_request_forward(struct server_request *request, struct span method, struct span params);

/* Each frees the request. One of `result` and `error` is absent. */
void server_request_settle(struct server_request *request, struct span result, struct span error);
void server_request_refuse(struct server_request *request, int code, const char *why);

/* The upstream has cancelled its request. Calls back. */
void server_request_withdraw(struct backend *backend, struct span id);

/* The client will not answer. */
void server_requests_refuse_session(struct upstream_session *session);

/* The call has ended. Unless it was cancelled, a session may still answer its requests. */
void server_requests_detach(struct backends *set, const struct recipient *call, bool is_cancelled);

/* The upstream no longer knows the ids of its requests. */
void server_requests_forget(struct backend *backend);

/* The connection on which they came has been handed to another backend. */
void server_requests_move(struct backend *from, struct backend *to);
