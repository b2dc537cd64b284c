/*
 * A watch polls an endpoint, and invalidates a tag when the data changes. With `health = on`, its
 * polls are also the upstream's health check (health_check.h).
 */
#pragma once

#include "proxy/core/pipeline.h"
#include "proxy/core/watch_status.h"

struct watches *watches_add(struct pipeline *pipeline);

/* NULL past the last. */
const struct watch_status *watches_status(const struct watches *watches, size_t index);

/* The upstream has replaced the children that restart_on outdated. */
void watches_on_restarted(struct watches *watches);
