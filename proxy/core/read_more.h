/* The tool that we add: the next run of an answer that was cut to a budget. */
#pragma once

#include "proxy/core/call.h"

#define READ_MORE "proxy_read_more"

/* How long a cursor holds past the last moment at which its answer could be served. */
#define CURSOR_GRACE_MS (10 * 60 * 1000)

extern const char read_more_definition[];

void read_more_serve(struct call *call);
