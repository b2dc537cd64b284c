/*
 * Keeps apart the answers that may depend on what the upstream remembers of a caller: its roots,
 * its session, what it has written, and the account that is signed in.
 */
#pragma once

#include "proxy/core/pipeline.h"

void upstream_state_add(struct pipeline *pipeline);
