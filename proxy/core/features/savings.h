/* Counts what the proxy saves, for `ergo-mcp-proxy stats`. A call only adds to numbers in memory.
 * They go to the stats file a few seconds later on a worker thread, and at the end. */
#pragma once

#include "config/config.h"
#include "proxy/core/pipeline.h"

void savings_add(struct pipeline *pipeline, const struct config *config);
