/* A channel that is a long-lived event stream: a session's GET on /mcp, or /sse. */
#pragma once

#include "proxy/frontend/mcp/channel.h"

struct stream {
    struct channel channel;
    struct exchange *x;
    char name[33]; /* empty, or its key among the named streams */
    struct table_node node;
};

/* Begins the reply. The stream frees itself when either side ends it. */
struct stream *stream_open(struct mcp *mcp, struct exchange *x);
