/* Carries requests for input between a client and an upstream of different eras. */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/* A legacy client: an input_required result is put to it as requests, and once it has answered
 * them the call is sent again, with the params that input_retry_params() writes. Calls back. */
void input_retry_begin(struct upstream_call *call, struct span result);
struct span input_retry_params(const struct upstream_call *call, struct buf *scratch);

/* A modern client: a request becomes an input_required result, or is refused. The call, which is
 * still running at the upstream, is suspended until the client's retry resumes it. */
void input_suspend_add(struct upstream_call *call, struct server_request *request,
                       const struct rpc_message *message);

/* The call that this request is the retry of, or NULL. */
struct upstream_call *input_suspend_find(const struct upstream_calls *calls,
                                         const struct upstream_request *request);
void input_suspend_resume(struct upstream_call *call, const struct upstream_request *request);
