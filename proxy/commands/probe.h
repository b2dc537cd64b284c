/* Starts or contacts the upstream just to read its tools, for `check --connect` and `init`. */
#pragma once

#include "proxy/core/core.h"

/* Runs `report` once the tools are known and each watch has polled, and then stops the upstream.
 * Returns the exit status that `report` gave, or logs why there are no tools and fails. */
int probe_run(struct settings *settings, int (*report)(const struct core *core, void *context),
              void *context);

/* Runs `command` with a temporary cache directory among the flags. With that, no stored list can
 * pass for a live one, and a proxy that is running notices nothing. */
int probe_with_empty_cache(struct config_flags flags,
                           int (*command)(const struct config_flags *flags));

static inline bool is_upstream_tool(const struct endpoint *endpoint)
{
    return endpoint->listed && !endpoint->built_in;
}
