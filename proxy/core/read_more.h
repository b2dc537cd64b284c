/* The tool that we add, with which a model reads the rest of an answer that was cut to a budget. */
#pragma once

#include "proxy/core/lookup.h"

#define READ_MORE "proxy_read_more"

extern const char read_more_definition[];

void read_more_serve(struct cache *cache, const struct registry *registry, struct call *call);
