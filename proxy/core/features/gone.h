/* What is gone stays gone: a 404 removes the success that is stored for the same call, before any
 * caller hears of it. It would otherwise be a hit again, or come back as a stale answer. */
#pragma once

#include "proxy/core/pipeline.h"

void gone_add(struct pipeline *pipeline);
