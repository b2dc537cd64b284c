#include "proxy/core/features/suspect_log.h"

#include "proxy/core/flight/flight.h"

/* A flight's slot counts how often it has asked again. The mark never quotes the line, which may
 * hold a secret. */
static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    const struct request *request = &flight->request;
    if (!flight->reply.logged_trouble || !request_is_tool(request) ||
        request->origin == ORIGIN_PROXY || code_is_upstream_failure(flight_code(flight)))
        return HOOK_GO_ON;

    /* The line may be about another call. A tool that is cached can safely run twice. */
    bool is_cached = request->policy->rule.ttl_ms > 0 && request->cache_use < CACHE_BYPASS &&
                     !rule_invalidates(&request->policy->rule);
    if (flight->reply.overlapped && is_cached && !flight->reply.asked && flight->leader != NULL &&
        flight->slots[feature->slot].number++ == 0)
        return HOOK_REFUSE;
    flight->suspect = "the server logged an error during this call, so the answer may be wrong or "
                      "incomplete";
    flight_refuse(flight, NOT_STORED_SUSPECT);
    return HOOK_GO_ON;
}

void suspect_log_add(struct pipeline *pipeline)
{
    struct feature *feature = xmalloc(sizeof *feature);
    *feature = (struct feature){.before_store = before_store};
    pipeline_add(pipeline, feature);
}
