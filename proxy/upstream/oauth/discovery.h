/* Finds the upstream's authorization server, as MCP's authorization specification says. Blocks. */
#pragma once

#include <jansson.h>

#include "config/config.h"

struct discovery {
    char *resource; /* the resource indicator to ask for */
    char *scope;    /* what the upstream says that it needs, or NULL */
    json_t *server; /* the authorization server's metadata, checked */
};

/* False, with the reason in `why`. Free the result either way. */
bool discover(struct discovery *out, const struct upstream_config *config, struct buf *why);
void discovery_free(struct discovery *discovery);
