/* What follows from the events on the connections. upstream.c wires it up. */
#pragma once

#include "base/incident.h"
#include "proxy/upstream/call/upstream_call.h"

/* dispatch.c delivers the upstream's own requests and notifications to the one client they are for,
 * if any. This is an `on_message` hook, whose context is a backend. */
void dispatch(void *context, struct pending_request *origin, const struct rpc_message *message);

/* availability.c: whether the upstream is usable, by the primary backend and the fate of any call.
 */

struct availability {
    struct backends *backends;
    bool usable;
    enum dialect dialect; /* of the primary backend's last opening */
    struct buf name;
    char version[24], problem[512];
    struct pending_request heartbeat;
    struct timer *timer;

    bool has_served;  /* a tool call has been answered */
    unsigned denials; /* of tool calls, in a row */
    uint64_t denied_until_ms;
    uint64_t longest_call_ms;  /* that a child has finished, or was killed in */
    struct incident last_loss; /* of a child or a shared connection that had been open */
};

void availability_init(struct availability *availability, struct backends *backends);
void availability_free(struct availability *availability);

/* For how long a child has been silent that answers neither a request nor a ping; else 0. */
uint64_t availability_frozen_ms(const struct availability *availability);

/* Whether each child of the pool is so silent, and calls to it have been given up. */
bool availability_is_frozen(const struct availability *availability);

void availability_opened(struct availability *availability, const struct backend *backend);
void availability_down(struct availability *availability, const struct backend *backend,
                       const struct failure *failure);

/* Any connection has heard from the upstream (NULL), or could not reach it. */
void availability_contact(struct availability *availability, const struct backend *backend,
                          const struct failure *failure);

/* A call got a response, or failed. */
void availability_call_ended(struct availability *availability, const struct upstream_call *call,
                             const struct completion *completion);

/* restart.c starts a child again although nothing is wrong with it. */

/*
 * With --stdio a child has one client, and is told that client's capabilities as if it had been
 * started by it. The child is started first, so that no time is lost. If it has been initialized by
 * the time that the client opens a session or sends a 2026-07-28 request, and was offered less than
 * the client has, it is started again.
 */
void restart_for_client(struct upstream_calls *calls, const struct caller *caller);

/* Starts a successor for the backend's child, if that is ready and outdated. */
void restart_if_outdated(struct backend *backend);

/* This spare's child is ready. It changes places with the one that it succeeds, whose running calls
 * move to the spare. Returns the backend that has the new child now. */
struct backend *restart_take_over(struct backend *spare);

/* Whether an outdated child still takes calls. */
bool restart_is_under_way(const struct backends *set);
