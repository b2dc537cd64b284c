/* The tools that the proxy adds, proxy_read_more and proxy_query: their definitions, and reading
 * their arguments. Both take a cursor, and neither calls the upstream. */
#pragma once

#include "proxy/core/pipeline.h"

void read_more_add(struct pipeline *pipeline);
