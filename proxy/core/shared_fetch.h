/* The step of a flight that comes before the upstream, in a fleet: another proxy may have the
 * answer, or be fetching it. */
#pragma once

#include "proxy/core/flight_state.h"

/* False if the upstream is to be asked now. Otherwise the flight later gets a shared answer, or is
 * passed to `ask` with a call that it can make, or is freed since nobody wants the answer any more.
 */
bool shared_fetch_start(struct flight *f, const struct call *call,
                        void (*ask)(struct flight *f, const struct call *call));
