/*
 * A flight is one upstream call with any number of waiting calls. It belongs to no client: if a
 * tool's answer can be stored, the flight goes on when they have all left, even past its timeout.
 * No function here runs a callback.
 */
#pragma once

#include "proxy/core/flight_state.h"

/* Starts a flight that no other call can join. */
void flight_alone(struct flights *flights, struct call *call);

/* Joins the flight for this call's key and generations, or starts it. */
void flight_share(struct flights *flights, struct call *call, struct generations generations);

/* Starts that flight, unless it is under way, without waiting for it. */
void flight_refresh(struct flights *flights, const struct call *call,
                    struct generations generations);

/* If that flight has its answer and is only waiting for the store, the call gets that answer as a
 * hit, and this returns true. */
bool flight_join_answered(struct flights *flights, struct call *call,
                          struct generations generations);

void flight_leave(struct call *call);
