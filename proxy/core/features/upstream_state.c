#include "proxy/core/features/upstream_state.h"

#include "proxy/core/call.h"
#include "proxy/core/flight/flight.h"
#include "proxy/loop/timer.h"

struct state_feature {
    struct feature feature;
    struct timer *timer; /* wakes the calls that wait for new roots to take effect */
};

static enum hook_result await_roots(struct feature *feature, struct call *call)
{
    if (call->request.policy->rule.ttl_ms == 0)
        return HOOK_GO_ON;
    struct caller_state state =
        upstream_caller_state(feature->pipeline->upstream, &call->request.caller);
    if (!state.has_roots || state.roots_apply_ms <= loop_now_ms())
        return HOOK_GO_ON;
    timer_start(CONTAINER_OF(feature, struct state_feature, feature)->timer,
                state.roots_apply_ms - loop_now_ms());
    return HOOK_WAIT;
}

static void on_roots_applied(void *context)
{
    pipeline_wake(context);
}

static void add_to_key(struct request *request, struct span what, struct span value)
{
    request->key = KEY_OF(what, key_span(&request->key), value);
    request->has_own_key = true;
}

/* Each part changes the key only where it applies, so that other callers go on sharing. */
static void on_key(struct feature *feature, struct call *call)
{
    struct request *request = &call->request;
    const struct rule *rule = &request->policy->rule;
    struct caller_state state =
        upstream_caller_state(feature->pipeline->upstream, &request->caller);
    if (state.has_roots)
        add_to_key(request, SPAN("roots"), key_span(&state.roots));
    if (rule->scope == SCOPE_SESSION && request->caller.session != NULL) {
        add_to_key(request, SPAN("session"),
                   (struct span){(const char *)state.session, sizeof state.session});
    } else if (rule->scope == SCOPE_SESSION && request_is_tool(request) &&
               request->cache_use < CACHE_BYPASS) {
        request->cache_use = CACHE_BYPASS;
        call->served.detail = "no-session";
    }
}

static enum hook_result before_ask(struct feature *feature, struct flight *flight)
{
    flight->slots[feature->slot].number = upstream_roots_changes(feature->pipeline->upstream);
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

    /* The call may have left the queue with the next OAuth account's token. */
    if (!span_equal(config_identity(config), config_identity(pipeline->registry->settings->config)))
        flight_refuse(flight, NOT_STORED_PRIVATE_MAYBE);
    return HOOK_GO_ON;
}

static void free_feature(struct feature *feature)
{
    struct state_feature *own = CONTAINER_OF(feature, struct state_feature, feature);
    timer_free(own->timer);
    free(own);
}

void upstream_state_add(struct pipeline *pipeline)
{
    struct state_feature *own = xmalloc(sizeof *own);
    *own = (struct state_feature){{.admit = await_roots,
                                   .key = on_key,
                                   .before_ask = before_ask,
                                   .before_store = before_store,
                                   .free = free_feature},
                                  timer_new(on_roots_applied, pipeline)};
    pipeline_add(pipeline, &own->feature);
}
