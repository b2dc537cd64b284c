/* Takes out of the upstream's results what a caller must not get. */
#pragma once

#include "proxy/upstream/call/upstream_call.h"

/* Sees every result, and notes the tasks that begin. If it has to change this one, it sets the
 * call's reply and returns true. */
bool result_filter(struct upstream_call *call, const struct completion *completion);
