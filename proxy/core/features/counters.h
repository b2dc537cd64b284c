/* Counts calls and flights for the metrics and the status page, and writes the access log. */
#pragma once

#include "proxy/core/pipeline.h"

void counters_add(struct pipeline *pipeline);
