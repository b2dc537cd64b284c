/* Whether the upstream is usable, judged by the home binding and by the fate of any call. */
#pragma once

#include "base/incident.h"
#include "proxy/upstream/binding.h"

struct health {
    struct bindings *bindings;
    bool usable;
    enum dialect dialect; /* of the home binding's last opening */
    struct buf name;
    char version[24], problem[512];
    struct pending_request heartbeat;
    struct timer *timer;

    bool has_served;  /* a tool call has been answered */
    unsigned denials; /* of tool calls, in a row */
    uint64_t denied_until_ms;
    struct incident last_loss; /* of a child or a shared connection that had been open */
};

void health_init(struct health *health, struct bindings *bindings);
void health_free(struct health *health);

/* For how long a child has been silent that answers neither a request nor a ping; else 0. */
uint64_t health_frozen_ms(const struct health *health);

void health_opened(struct health *health, const struct binding *binding);
void health_down(struct health *health, const struct binding *binding, const struct fault *fault);

/* Any connection has heard from the upstream (NULL), or could not reach it. */
void health_contact(struct health *health, const struct binding *binding,
                    const struct fault *fault);

/* A tool call got an answer (NULL), or ended with this fault. */
void health_tool_called(struct health *health, const struct binding *binding,
                        const struct fault *fault);
