/* Builds a cached response from the upstream's reply to a tool call. A pure function, safe on any
 * thread. */
#pragma once

#include "proxy/core/entry/cached_response.h"
#include "proxy/core/policy/policy.h"
#include "proxy/upstream/upstream.h"

/* `response` comes with its id and times set, and gains all else. The reply is a complete result, a
 * JSON-RPC error or a body. */
void entry_build(struct cached_response *response, const struct upstream_reply *reply,
                 const struct policy *policy, const struct view_request *how);
