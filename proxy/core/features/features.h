/* The wiring: which features there are, and in which order their hooks run. */
#pragma once

#include "proxy/core/features/fleet/shared_tier.h"
#include "proxy/core/features/tool_list.h"
#include "proxy/core/features/watch/watch.h"

/* Those that the core calls, or reports on. The pipeline owns them. */
struct features {
    struct tool_list *tool_list;
    struct watches *watches;
    struct shared_tier *shared; /* NULL without `shared_url` */
};

/* Adds the features to the pipeline, and starts them. */
void features_start(struct features *features, struct pipeline *pipeline,
                    struct settings *settings);
