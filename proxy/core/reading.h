/* From an upstream's reply to a record. A pure function, safe on any thread. */
#pragma once

#include "proxy/core/policy.h"
#include "proxy/core/record.h"
#include "proxy/upstream/upstream.h"

/* `record` comes with its id and times set, and gains all else. The reply is a complete result, a
 * JSON-RPC error or a body. */
void reading_record(struct record *record, const struct upstream_reply *reply,
                    const struct policy *policy, const struct rendering *how);
