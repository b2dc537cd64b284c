/* The routes for those who run the proxy: health, metrics and the status page. */
#pragma once

#include "proxy/frontend/router.h"

void ops_serve_health(struct exchange *x);
void ops_serve_readiness(const struct core *core, struct exchange *x);
void ops_serve_metrics(const struct router *router, struct exchange *x);

/* The page, or with ?format=json the figures that it shows. */
void ops_serve_status(const struct router *router, struct exchange *x);

/* Replies 401 with the page but no figures, so that it asks for the key. */
void ops_ask_for_key(struct exchange *x);

/* Writes those figures as a JSON object. */
void ops_write_snapshot(struct buf *out, const struct router *router);
