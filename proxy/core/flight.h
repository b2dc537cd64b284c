/*
 * A flight is one upstream call with any number of waiters. It belongs to no client: if its answer
 * can be stored, it goes on when they have all left, and even past its timeout.
 */
#pragma once

#include "proxy/core/call.h"

struct flights {
    struct table joinable;
    size_t count;
};

/* Starts a flight that no other call can join. */
void flight_alone(struct call *call);

/* Joins the flight for this call's key and stamps, or starts it. */
void flight_share(struct call *call, struct generations generations);

/* Starts that flight, unless it is under way, without waiting for it. */
void flight_refresh(const struct call *call, struct generations generations);

/* If that flight has its answer and is only waiting for the store, joins it and returns true. */
bool flight_join_landed(struct call *call, struct generations generations);

void flight_leave(struct call *call);
