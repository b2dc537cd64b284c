/* The last time that something went wrong, and what was said about it, for the operator. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <time.h>

#include "base/span.h"

struct incident {
    uint64_t at_ms; /* by the wall clock; 0 if it has not happened */
    char text[512];
};

/* A long text is cut between two characters, and ends in an ellipsis. */
static inline void incident_note(struct incident *incident, struct span text)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    incident->at_ms = (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;

    size_t room = sizeof incident->text - sizeof "…", kept = text.n < room ? text.n : room;
    while (kept > 0 && kept < text.n && (text.p[kept] & 0xC0) == 0x80)
        kept--;
    snprintf(incident->text, sizeof incident->text, "%.*s%s", (int)kept, kept > 0 ? text.p : "",
             kept < text.n ? "…" : "");
}
