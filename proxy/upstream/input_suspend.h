/*
 * A modern client before a legacy upstream: a request of the upstream's becomes an input_required
 * result, and the call, which is still running there, is parked until the client's retry resumes
 * it.
 */
#pragma once

#include "proxy/upstream/upstream_call.h"

/* Keeps the ask for its call's client, or refuses it. */
void park_ask(struct ask *ask, const struct rpc_message *request);

/* If asks are waiting, replies with them and parks the call. Calls back. */
void park_if_asked(struct upstream_call *call);

/* The call that this request is the retry of, or NULL. */
struct upstream_call *park_find(const struct upstream *upstream,
                                const struct upstream_request *request);
void park_resume(struct upstream_call *call, const struct upstream_request *request);

/* Its requestState, if it has one, no longer holds. */
void park_forget(struct upstream_call *call);
