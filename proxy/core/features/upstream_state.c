/*
 * Keeps apart the answers that may depend on what the upstream remembers of a caller: its roots,
 * its session, what it has written, and the account that is signed in.
 */
#include "proxy/core/call.h"
#include "proxy/core/feature_list.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

static void add_to_key(struct request *request, struct span what, struct span value)
{
    request->key = KEY_OF(what, key_span(&request->key), value);
}

/* Stands for the state that this request's answer may depend on; 0 if it may depend on none. A
 * child or a session that has only read is taken to be like any other. */
static uint64_t state_id_of(const struct request *request, const struct upstream_state *state)
{
    const struct policy *policy = request->policy;
    uint64_t id = 0;
    if (state->has_written && !policy->rule.shares_state &&
        policy->settings->config->cache.name_space == NULL)
        memcpy(&id, state->id.bytes, sizeof id);
    return id;
}

/* Named clients are different people, who share nothing unless the file says that they may. */
static void add_state(struct request *request, const struct upstream_state *state)
{
    const struct policy *policy = request->policy;
    const struct upstream_config *config = &policy->settings->config->upstream;
    if (request->client != NULL && state->exists && config->isolates_clients &&
        !policy->rule.shares_state)
        add_to_key(request, SPAN("client"), span_of(request->client->name));
    request->state_id = state_id_of(request, state);
    if (request->state_id == 0)
        return;
    add_to_key(request, SPAN("state"), key_span(&state->id));
    request->has_own_key |= request->caller.session != NULL && config->url != NULL;
}

/* Each part changes the key only where it applies, so that other callers go on sharing. */
static void on_key(struct feature *feature, struct call *call)
{
    struct request *request = &call->request;
    const struct rule *rule = &request->policy->rule;
    struct caller_state state =
        upstream_caller_state(feature->pipeline->upstream, &request->caller);
    if (state.has_roots) {
        add_to_key(request, SPAN("roots"), key_span(&state.roots));
        request->has_own_key = true;
    }
    if (rule->scope != SCOPE_SESSION) {
        if (rule->ttl_ms > 0 || rule->not_found_ttl_ms > 0)
            add_state(request, &state.upstream);
    } else if (request->caller.session != NULL) {
        request->has_own_key = true;
        add_to_key(request, SPAN("session"),
                   (struct span){(const char *)state.session, sizeof state.session});
    } else if (request_is_tool(request) && request->cache_use < CACHE_BYPASS) {
        request->cache_use = CACHE_BYPASS;
        call->served.detail = "no-session";
    } else {
        add_state(request, &state.upstream);
    }
}

/* Notes how often roots have changed so far. While the upstream may still answer by earlier roots,
 * it notes a count that is never reached, as if they changed during the call. */
static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    struct upstream *upstream = feature->pipeline->upstream;
    uint64_t changes = upstream_roots_changes(upstream);
    if (changes > 0 &&
        upstream_caller_state(upstream, &flight->request.caller).roots_apply_ms > loop_now_ms())
        changes = UINT64_MAX;
    flight->slots[feature->slot].number = changes;
    return HOOK_GO_ON;
}

static enum hook_result before_store(struct feature *feature, struct flight *flight)
{
    const struct pipeline *pipeline = feature->pipeline;
    const struct config *config = flight->request.policy->settings->config;
    bool may_have_roots = config->upstream.has_one_client ||
                          js_get(flight->request.caller.capabilities, "roots").n > 0;
    if (may_have_roots && flight->reply.kind != REPLY_FAILURE &&
        flight->slots[feature->slot].number != upstream_roots_changes(pipeline->upstream))
        flight_refuse(flight, NOT_STORED_PRIVATE);

    /* A write was sent there after the key was made, or the child or the session is a new one.
     * Those who have joined must not get the answer, even if it was not going to be stored. */
    const struct request *request = &flight->request;
    if ((flight->write.storage == STORE_BY_KEY || request->policy->rule.ttl_ms > 0) &&
        flight->write.imported == NULL && request->policy->rule.scope != SCOPE_SESSION &&
        state_id_of(request, &flight->reply.state) != request->state_id)
        flight_refuse(flight, request->state_id == 0 && config->upstream.url != NULL
                                  ? NOT_STORED_PRIVATE
                                  : NOT_STORED_INVALIDATED);

    /* The call may have left the queue with the next OAuth account's token. */
    if (!span_equal(config_identity(config), config_identity(pipeline->registry->settings->config)))
        flight_refuse(flight, NOT_STORED_PRIVATE_MAYBE);
    return HOOK_GO_ON;
}

void upstream_state_add(struct pipeline *pipeline)
{
    struct feature *feature = xmalloc(sizeof *feature);
    *feature =
        (struct feature){.key = on_key, .before_ask = before_ask, .before_store = before_store};
    pipeline_add(pipeline, feature);
}
