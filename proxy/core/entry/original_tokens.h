/* What the upstream's own answer would cost a model. A pure function, safe on any thread. */
#pragma once

#include "normalize/view/tokens.h"
#include "proxy/upstream/caller.h"

/* Counts a result's text blocks and text resources or, if it has none, its structuredContent; or
 * the whole of a REST body or a JSON-RPC error. A long text is estimated from its beginning. */
uint64_t original_tokens(const struct upstream_reply *reply, const struct counter *counter);
