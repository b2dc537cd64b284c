/* `cache purge` in a fleet: the command joins it for a moment, to publish the purge. */
#pragma once

#include "cache/selection.h"
#include "config/config.h"

/* Returns once the connected proxies have applied it, or a second has passed. If the shared store
 * cannot be used, `error` gains the reason. */
bool fleet_purge(const struct cache_config *config, struct selection selection, struct buf *error);
