/* The routes for those who run the proxy: health, metrics and the status page. */
#pragma once

#include "proxy/core/core.h"
#include "proxy/http/exchange.h"

/* What metrics and the status page report on. */
struct ops {
    struct core *core;
    size_t connections, sessions;
};

void ops_serve_health(struct exchange *x);
void ops_serve_readiness(const struct core *core, struct exchange *x);
void ops_serve_metrics(struct ops ops, struct exchange *x);

/* Lists, shows or purges entries. The caller has checked that the client may. */
void ops_serve_cache(struct core *core, struct exchange *x);

/* The page, or with ?format=json the figures that it shows. */
void ops_serve_status(struct ops ops, struct exchange *x);

/* Replies 401 with the page but no figures, so that it asks for the key. */
void ops_serve_status_sign_in(struct exchange *x);

/* Replies 401 with a page that asks for the key, and then shows what is at its own address. */
void ops_serve_sign_in(struct exchange *x);

/* Writes those figures as a JSON object. */
void ops_write_snapshot(struct buf *out, struct ops ops);
