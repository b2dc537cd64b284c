/* The fleet's hooks that get and put answers. Another proxy may have an answer, be fetching it, or
 * have given the cursor that a call brings. */
#pragma once

#include "proxy/core/pipeline.h"
#include "proxy/core/policy/policy.h"
#include "proxy/fleet/fleet.h"

/* Borrows the fleet. */
void shared_fetch_add(struct pipeline *pipeline, struct fleet *fleet);
