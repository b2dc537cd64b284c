/* The lobby: calls that wait until we know their tool, or what has changed while we were stopped.
 */
#pragma once

#include "proxy/core/call.h"

struct lobby {
    struct calls calls;
    size_t count;
    struct timer *timer;
};

void lobby_init(struct lobby *lobby);
void lobby_free(struct lobby *lobby);

void lobby_enter(struct lobby *lobby, struct call *call);
void lobby_leave(struct lobby *lobby, struct call *call);

/* Resumes every call, in the order in which they came. */
void lobby_wake(struct lobby *lobby);
