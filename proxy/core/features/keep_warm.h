/*
 * keep_warm: refreshes an endpoint's entries that are most in demand, once a watch has invalidated
 * them and shortly before their ttl ends. The arguments are held in memory only.
 */
#pragma once

#include "proxy/core/pipeline.h"

void keep_warm_add(struct pipeline *pipeline);
