/* What is gone stays gone: a 404 removes the success that is stored for the same call, before any
 * caller hears of it. It would otherwise be a hit again, or come back as a stale answer. */
#include "proxy/core/entry/lookup.h"
#include "proxy/core/feature_list.h"
#include "proxy/core/flight/flight.h"

enum { REMOVE_WAIT_MS = 2000 };

static bool has_success(struct store *store, const struct request *request)
{
    struct found found;
    store_read_begin(store);
    bool is_found =
        lookup_key(&found, store, request->policy, &request->key, (struct generations){0});
    store_read_end(store);
    return is_found && found.head.answer.code == 0;
}

/* A 404 that is suspect may only mean that the server's own backend is down. Only a refresh asks
 * for a resource that can still be served, since resources have no stale windows. */
static bool says_gone(const struct flight *flight)
{
    const struct request *request = &flight->request;
    if (request_is_tool(request))
        return (flight_code(flight) == 404 || flight_code(flight) == 410) &&
               flight->suspect == NULL && request->origin != ORIGIN_TASK;
    if (flight->reply.kind != REPLY_ERROR || request->cache_use != CACHE_REFRESH)
        return false;
    int64_t code = rpc_error_code(flight->reply.text);
    return code == RPC_RESOURCE_NOT_FOUND || code == RPC_INVALID_PARAMS;
}

static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    struct pipeline *pipeline = feature->pipeline;
    const struct request *request = &flight->request;
    if (request->policy->rule.ttl_ms == 0 || !says_gone(flight))
        return HOOK_GO_ON;
    /* The removal counts as a purge, which must not keep the 404 itself out of the store. */
    if (store_was_purged(pipeline->store, flight->write.next_purge, &request->key, request->name))
        flight_refuse(flight, NOT_STORED_PURGED);
    flight->write.next_purge = 0;

    bool had_success = request->cache_use == CACHE_REFRESH || has_success(pipeline->store, request);
    struct barrier *barrier = barrier_new(&flight->wait, REMOVE_WAIT_MS, NULL, NULL);
    store_remove(pipeline->store, &request->key, had_success, barrier_on_stored, barrier);
    for (EACH_FEATURE(other, &pipeline->hooks, gone))
        other->gone(other, flight, had_success, barrier);
    return HOOK_WAIT;
}

void gone_add(struct pipeline *pipeline)
{
    struct feature *feature = xmalloc(sizeof *feature);
    *feature = (struct feature){.before_store = before_store};
    pipeline_add(pipeline, feature);
}
