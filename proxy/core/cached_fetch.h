/* The cached fetch, for tool calls, lists and resources alike: the store first, then a flight. */
#pragma once

#include "proxy/core/flight.h"

/* The call has its policy and key. It is either answered or left waiting. */
void cached_fetch(struct flights *flights, struct call *call);
