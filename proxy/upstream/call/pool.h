/*
 * Several children. With `processes = N`, a call starts on the primary backend and moves to the
 * least busy child when it leaves the queue. With `per_session`, a session's backend has a child
 * only while it is in use.
 */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/* The call is about to be sent. False, with a failure, if it needs a child and there are too many.
 */
bool pool_assign(struct upstream_call *call, struct failure *failure);

/* The call's result asks for input, so its retry has to reach the same child. */
void pool_expect_retry(const struct upstream_call *call, struct span result);
