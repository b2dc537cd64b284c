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

/* What /metrics and /status are written from. With many tools that is done on the worker pool, so
 * the loop only copies their counts. */
struct snapshot {
    struct buf head; /* all that is not about one tool, which the loop has written already */
    struct stats unlisted;
    size_t count;
    struct tool_row {
        struct policy *policy; /* a reference */
        bool listed, built_in;
        struct stats stats;
    } rows[]; /* of the tools that are not hidden */
};

struct snapshot *snapshot_new(const struct registry *registry);
void snapshot_free(void *context); /* takes a snapshot, as a callback */

/* About how long its text will be. */
size_t snapshot_size(const struct snapshot *snapshot);

/* Sets `head` for snapshot_write_json(), which gives the status page's figures on any thread. */
void snapshot_describe(struct snapshot *snapshot, struct ops ops);
void snapshot_write_json(void *context, struct buf *out);
