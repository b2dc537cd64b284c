/* The OpenAPI 3.1 document for a list of tools. */
#pragma once

#include "proxy/core/core.h"
#include "proxy/http/exchange.h"

struct openapi_source {
    const struct config *config;
    struct span prefix, title; /* plain text; the prefix is that of all paths */
    struct span tools;         /* a JSON array, as clients see it */
    bool for_open_webui;       /* the replies are those of open_webui.c */
};

/* A pure function, safe on any thread. */
void openapi_write(struct buf *out, const struct openapi_source *source);

/* Replies with the document for the tool list that the upstream gives this caller now. */
void openapi_serve(struct core *core, struct exchange *x, bool for_open_webui);
