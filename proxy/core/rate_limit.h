/* Holds a named client's calls to its `rate` and `upstream_rate`. */
#pragma once

#include "proxy/core/call.h"

/* Counts the call against the limit. False if it is beyond it. */
bool rate_limit_take(const struct call *call, enum client_limit limit);

/* The same, but a call that is beyond it is answered with 429. */
bool rate_limit_admit(struct call *call, enum client_limit limit);
