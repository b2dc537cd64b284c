/* The [endpoint] sections that `init` proposes for an upstream's tools. */
#pragma once

#include "proxy/core/policy/registry.h"

enum tool_kind { TOOL_DOUBTFUL, TOOL_READS, TOOL_WRITES, TOOL_KINDS };

/* The registry's rules must be the defaults. `counts` gets the number of tools of each kind. */
void first_config_write(struct buf *out, const struct registry *registry,
                        size_t counts[TOOL_KINDS]);
