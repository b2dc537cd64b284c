/* The features that have only hooks, and which nothing else calls. Each is in features/. */
#pragma once

#include "proxy/core/pipeline.h"

struct shared_tier;

void read_more_add(struct pipeline *pipeline);
void upstream_state_add(struct pipeline *pipeline);
void shared_fetch_add(struct pipeline *pipeline, struct shared_tier *tier); /* borrows it */
void running_writes_add(struct pipeline *pipeline);
void gone_add(struct pipeline *pipeline);
void keep_warm_add(struct pipeline *pipeline);
void counters_add(struct pipeline *pipeline);
