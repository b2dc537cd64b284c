/* The fleet's hooks that get and put answers. Another proxy may have an answer, be fetching it, or
 * have given the cursor that a call brings. */
#pragma once

#include "proxy/core/features/fleet/shared_tier.h"

/* Borrows the tier. */
void shared_fetch_add(struct pipeline *pipeline, struct shared_tier *tier);
