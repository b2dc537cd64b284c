#include "proxy/core/verdict.h"

struct verdict verdict_of(const struct cached_response *response, enum upstream_health health)
{
    const char *reason = NULL;
    if (code_is_upstream_failure(response->answer.code))
        return (struct verdict){VERDICT_FAILED};
    if (health == HEALTH_FAILED)
        reason = "the server's health check failed, so this answer may be empty or incomplete";
    else if (response->no_cache)
        reason =
            "the server gives such answers when it fails, so this one may be empty or incomplete";
    else if (health == HEALTH_UNCONFIRMED)
        reason = "the server's health check did not answer in time, so this answer is unconfirmed";
    return (struct verdict){reason != NULL ? VERDICT_SUSPECT : VERDICT_GOOD, reason};
}
