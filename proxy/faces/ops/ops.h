/* The routes for those who run the proxy: health, metrics and the status page. */
#pragma once

#include "proxy/faces/router.h"

void ops_serve_health(struct exchange *x);
void ops_serve_readiness(const struct core *core, struct exchange *x);
