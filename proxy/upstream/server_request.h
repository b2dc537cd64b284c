/* An ask is a question of the upstream's that a client has yet to answer. Each is settled once. */
#pragma once

#include "proxy/upstream/binding.h"

#define ASK_UNDECLARED "the client has not declared the capability for this request"

struct ask {
    TAILQ_ENTRY(ask) entry;
    struct route *route;
    uint64_t number;                  /* by which the client knows it */
    struct blob *id;                  /* the upstream's id, or its key in inputRequests */
    bool is_input;                    /* from an input_required result, and not a request */
    struct upstream_call *call;       /* NULL if there is none, or it has ended */
    struct upstream_session *session; /* NULL for a modern client */
    struct blob *request;             /* for a modern client: {"method":..,"params":..} */
};

/* Makes room by refusing the route's oldest. */
struct ask *ask_new(struct route *route, struct span id, struct upstream_call *call,
                    struct upstream_session *session);

struct ask *ask_find(const struct route *route, uint64_t number);

/* Puts it to a legacy client, or refuses it. Calls back; the ask may be gone afterwards. */
void ask_client(struct ask *ask, struct span method, struct span params);

/* Each ends the ask. One of `result` and `error` is absent. */
void ask_settle(struct ask *ask, struct span result, struct span error);
void ask_refuse(struct ask *ask, int code, const char *why);

/* The upstream has cancelled its request. Calls back. */
void ask_withdraw(struct route *route, struct span id);

/* The client will not answer. */
void asks_refuse_call(struct upstream_call *call);
void asks_refuse_session(struct upstream_session *session);

/* The call has ended. A session may still answer a request that outlasts it. */
void asks_detach(struct upstream_call *call);

/* The upstream no longer knows the ids of its requests. */
void asks_forget(struct route *route);
