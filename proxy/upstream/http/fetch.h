/*
 * One HTTP request to the upstream, with its fixed and forwarded headers and its OAuth token. It
 * follows redirects within the origin, and is never sent twice unless that is harmless.
 */
#pragma once

#include "base/blob.h"
#include "proxy/upstream/transport/transport_error.h"
#include "proxy/upstream/transport/upstream_context.h"

struct fetch;

struct fetch_plan {
    const char *method, *url;
    struct span identity, headers; /* each line "Name: value\r\n" */
    struct blob *body;             /* JSON, or NULL */
    uint64_t timeout_ms;           /* or 0 */
    bool repeatable;
    struct cookie_jar *cookies; /* or NULL */
    bool obeys_pause;           /* it fails unsent while a Retry-After of the upstream's lasts */
};

/* The first two run inside libcurl, so they may neither start nor end a fetch. */
struct fetch_handler {
    void (*on_head)(void *context, struct fetch *fetch, int status);

    /* False ends the fetch with failure_too_large(). */
    bool (*on_data)(void *context, struct span bytes);

    /* With a failure unless a whole response came; a 401 or 403 is a failure. The fetch is gone. */
    void (*on_done)(void *context, const struct failure *failure);
};

struct fetch *fetch_start(struct upstream_context *upstream, const struct fetch_plan *plan,
                          const struct fetch_handler *handler, void *context);

/* For on_head: a response header, or absent; and the URL that answered. */
struct span fetch_header(struct fetch *fetch, const char *name);
const char *fetch_url(const struct fetch *fetch);

/* The handler hears no more. The fetch is closed after `grace_ms`, unless it ends by itself before
 * then and so leaves its connection fit for another. Accepts NULL. */
void fetch_abandon(struct fetch *fetch, uint64_t grace_ms);
