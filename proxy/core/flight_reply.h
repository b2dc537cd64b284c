/* The second half of a flight: from the upstream's reply to the waiters' answers and the store. */
#pragma once

#include "proxy/core/flight_state.h"

/* Takes the upstream's reply; `context` is the flight. The flight frees itself once it has dealt
 * with it. */
void flight_on_reply(void *context, const struct upstream_reply *reply);

/* Answers a call that is no longer a waiter: with a stale answer if that is allowed, else with the
 * failure. */
void flight_fail(struct flight *f, struct call *call, const struct upstream_reply *failure);

/* With FLIGHT_STORING: answers the call, or has it wait for the store if it needs a cursor. */
void flight_answer_or_wait(struct flight *f, struct call *call);

/* The flight's timer has expired after the reply came. */
void flight_stop_waiting(struct flight *f);

/* A flight that has timed out may fail again later, and is counted once. */
void flight_count_failure(struct flight *f, int code, struct span message);

/* In place of a reply: `response` has been read from the shared store. */
void flight_on_shared_answer(struct flight *f);
