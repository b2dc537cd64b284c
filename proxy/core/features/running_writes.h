/*
 * What a write does to the cache. It invalidates as it begins and again as it ends, since a read in
 * between may have seen either state. A task, or a write that was cancelled, may take effect at any
 * moment, so until it is known to be over no answer that it would invalidate is stored.
 */
#pragma once

#include "proxy/core/pipeline.h"

void running_writes_add(struct pipeline *pipeline);
