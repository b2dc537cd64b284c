/* Makes a cached response from the upstream's reply to a tool call, or from another proxy's frame.
 * Pure functions, safe on any thread. */
#pragma once

#include "cache/frame.h"
#include "proxy/core/entry/cached_response.h"
#include "proxy/core/policy/policy.h"
#include "proxy/upstream/upstream.h"

/* `response` comes with its id and times set, and gains all else. The reply is a complete result, a
 * JSON-RPC error or a body. */
void entry_build(struct cached_response *response, const struct upstream_reply *reply,
                 const struct policy *policy, const struct view_request *how);

/* Whether a stored answer was normalized by other rules than the policy's. The head is enough. */
bool entry_has_other_rules(const struct cached_response *response, const struct policy *policy);

/* Whether the policy's rules make another answer of its original, which has been read. Cursors may
 * still read such an entry, but its key must not lead to it. */
bool entry_is_outdated(const struct cached_response *response, const struct policy *policy);

/* `frame` has passed frame_import(). False unless its parts are a tool's answer that this version
 * can read, and max_memory has room for. The response has to be freed in either case. */
bool entry_from_frame(struct cached_response *response, const struct frame *frame);
