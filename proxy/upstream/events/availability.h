/* Whether the upstream is usable, judged by the primary backend and by the fate of any call. */
#pragma once

#include "base/incident.h"
#include "proxy/upstream/call/upstream_call.h"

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
