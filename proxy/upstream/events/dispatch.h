/* Delivers the upstream's own requests and notifications to the one client they are for, if any. */
#pragma once

#include "proxy/upstream/session/backend.h"

/* An `on_message` hook, whose context is a backend. */
void dispatch(void *context, struct pending_request *origin, const struct rpc_message *message);
