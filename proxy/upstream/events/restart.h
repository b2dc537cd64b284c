/* Starting a child again although nothing is wrong with it. */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/*
 * With --stdio a child has one client, and is told that client's capabilities as if it had been
 * started by it. The child is started first, so that no time is lost. If it has been initialized by
 * the time that the client opens a session or sends a 2026-07-28 request, and was offered less than
 * the client has, it is started again.
 */
void restart_for_client(struct upstream_calls *calls, const struct caller *caller);

/* Starts a successor for the backend's child, if that is ready and outdated. */
void restart_if_outdated(struct backend *backend);

/* This spare's child is ready. It changes places with the one that it succeeds, whose running calls
 * move to the spare. Returns the backend that has the new child now. */
struct backend *restart_take_over(struct backend *spare);

/* Whether an outdated child still takes calls. */
bool restart_is_under_way(const struct backends *set);
