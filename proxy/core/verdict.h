/* Whether an answer can be trusted: a pure function of the answer and the upstream's health. */
#pragma once

#include "proxy/core/entry/cached_response.h"

enum upstream_health {
    HEALTH_GOOD,        /* or there is no health check */
    HEALTH_FAILED,      /* a poll failed while the call ran, or right after it */
    HEALTH_UNCONFIRMED, /* the poll after the call did not end in time */
};

struct verdict {
    enum {
        VERDICT_GOOD,    /* a success, or a failure that is the tool's true answer, such as 404 */
        VERDICT_SUSPECT, /* it looks like one of those, but may be wrong */
        VERDICT_FAILED,  /* the upstream says that it could not answer */
    } kind;
    const char *reason; /* if it is suspect: a constant, in words that a model can pass on */
};

static inline bool code_is_upstream_failure(int code)
{
    return code == 429 || code >= 500;
}

struct verdict verdict_of(const struct cached_response *response, enum upstream_health health);
