/*
 * A tool as clients see it in tools/list. A model pays for the list in every conversation, so what
 * changes no meaning is left out. Pure functions: the same input always gives the same bytes.
 */
#pragma once

#include "base/buf.h"

/* The optional argument by which a model asks past the cache. */
#define REFRESH_ARGUMENT "_refresh"

/* All that a tool's policy changes in its listing. */
struct listing_options {
    bool trims;                /* leave out repeated titles, indentation and the like */
    bool adds_refresh;         /* list REFRESH_ARGUMENT */
    struct span output_schema; /* absent if a client would hold the envelope to it */
    const char *description;   /* in place of the tool's own, or NULL */
};

bool listing_options_equal(const struct listing_options *a, const struct listing_options *b);

/* `tool` is an element of a tools/list result. */
void tool_listing_write(struct buf *out, struct span tool, const struct listing_options *options);
