/* The tools that the proxy adds: their definitions, and reading their arguments. Both take a
 * cursor, and neither calls the upstream. */
#pragma once

#include "proxy/core/lookup.h"

void built_in_tools_register(struct registry *registry);

/* Serves a call whose endpoint is built in. */
void built_in_tools_serve(struct cache *cache, const struct registry *registry, struct call *call);
