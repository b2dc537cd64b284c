/* Finds the name that a misspelled one was meant to be. */
#pragma once

#include "base/buf.h"

/* Set `typed`, offer each known name, and then call suggestion_finish(), which frees the rest. */
struct suggestion {
    struct span typed;
    const char *best; /* borrowed; NULL while no name is near */
    size_t distance;
    struct buf known;
};

void suggestion_offer(struct suggestion *s, const char *name);

/* Writes `did you mean "ttl"?`, or else lists the names. Ends the suggestion. */
void suggestion_finish(struct suggestion *s, struct buf *out);
