/*
 * restart_on: some servers keep answers in their own memory, so when a watch changes, the children
 * are replaced. What that watch has invalidated is asked of the new ones.
 */
#pragma once

#include "config/sections.h"
#include "proxy/core/pipeline.h"

struct restart_on *restart_on_add(struct pipeline *pipeline);

/* This proxy has seen the watch change. Returns whether that has begun a restart. */
bool restart_on_change(struct restart_on *restart, const struct watch_config *watch);

/* Only new children take calls now. */
void restart_on_restarted(struct restart_on *restart);
