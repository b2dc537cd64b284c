/*
 * What a write does to the cache. It invalidates as it begins and again as it ends. In between it
 * may take effect at any moment, so it has write intents (see cache/store.h), under which no proxy
 * stores an answer that it would invalidate. They outlast the call if the upstream may go on with
 * it: as a task, after a cancellation or a broken connection, or when this process dies.
 *
 * Where nothing of this upstream is cached, by this process or any other, a write costs nothing.
 */
#pragma once

#include "proxy/core/pipeline.h"

void running_writes_add(struct pipeline *pipeline);
