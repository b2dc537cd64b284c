/*
 * With --stdio a child has one client, and is told that client's capabilities as if it had been
 * started by it. The child is started first, so that no time is lost. If it has been initialized by
 * the time that the client speaks, and was offered less than the client has, it is started again.
 */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/* A client has opened a session, or has sent a 2026-07-28 request. */
void sole_client_declare(struct upstream_calls *calls, const struct caller *caller);
