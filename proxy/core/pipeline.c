#include "proxy/core/pipeline.h"

#include "cache/clock.h"
#include "proxy/core/built_in_tools.h"
#include "proxy/core/cached_fetch.h"
#include "proxy/core/call_key.h"
#include "proxy/core/invalidation.h"
#include "proxy/core/key_context.h"
#include "proxy/core/rate_limit.h"
#include "proxy/core/shared_cursor.h"
#include "proxy/loop/timer.h"
#include "query/query.h"

enum { NAME_MAX_BYTES = 1024 };

static void set_policy(struct call *call, struct policy *policy)
{
    policy_unref(call->policy);
    call->policy = policy;
    call->deadline_ms = add_ms(call->started_us / 1000, policy->rule.timeout_ms);
}

/* Whether the call is cached on the word of a tool list, which may not be this caller's. */
static bool needs_own_list(const struct call *call)
{
    return call->caller.headers.n > 0 && call->policy->rule.ttl_ms > 0 &&
           !call->policy->rule.is_by_config;
}

static bool has_to_wait(struct call *call, const struct endpoint *endpoint)
{
    const struct pipeline *p = call->pipeline;
    if (p->is_stopping)
        return false;
    if (!call->has_awaited_tools && (endpoint == NULL || needs_own_list(call)) &&
        p->find_tools(p->context, &call->caller, endpoint != NULL))
        return true;
    call->has_awaited_tools = true;
    struct caller_state state = upstream_caller_state(p->flights.upstream, &call->caller);
    if (state.has_roots && state.roots_apply_ms > loop_now_ms() && call->policy->rule.ttl_ms > 0) {
        timer_start(p->roots_timer, state.roots_apply_ms - loop_now_ms());
        return true;
    }
    return call->origin != ORIGIN_PROXY &&
           (p->awaits_fleet || (p->awaits_watches && call->policy->rule.invalidate_on.count > 0));
}

static void run_built_in(struct call *call)
{
    built_in_tools_serve(call->pipeline->flights.cache, call->pipeline->registry, call);
}

static void run_fetch(struct call *call)
{
    struct pipeline *p = call->pipeline;
    bool has_context = key_context_add(call, p->flights.upstream);
    if (call->policy->rule.keep_warm > 0 && p->on_demand != NULL && !has_context &&
        call->cache_use < CACHE_BYPASS && call->origin != ORIGIN_KEEP_WARM)
        p->on_demand(p->demand_context, call);
    cached_fetch(&p->flights, call);
}

static void run_tool_call(struct call *call)
{
    struct pipeline *p = call->pipeline;
    const struct endpoint *endpoint = registry_find(p->registry, call->name);
    bool is_built_in = endpoint != NULL && endpoint->built_in;
    set_policy(call, endpoint != NULL
                         ? policy_ref(endpoint->policy)
                         : registry_unlisted_policy(p->registry, call->name, &call->caller));

    if (call->name.n > NAME_MAX_BYTES || memchr(call->name.p, '\0', call->name.n) != NULL) {
        call->name.n = call->name.n > NAME_MAX_BYTES ? NAME_MAX_BYTES : call->name.n;
        deliver_refusal(call, 404, "Unknown tool: a name has at most 1024 bytes, and no NUL");
    } else if (call->policy->rule.hide && !is_built_in && call->origin != ORIGIN_PROXY) {
        deliver_refusal(call, 404, "Unknown tool: %.*s", SPAN_ARG(call->name));
    } else if (!is_built_in && !client_may_call(call->client, call->name)) {
        client_log_refusal(call->client, "it may not call %s", call->policy->name);
        deliver_refusal(call, 404, "Unknown tool: %.*s", SPAN_ARG(call->name));
    } else if (has_to_wait(call, endpoint)) {
        startup_queue_add(&p->queue, call);
    } else if (call->prepare != NULL && !call->prepare(call, endpoint)) {
        call->state = CALL_ANSWERED;
    } else if (call->options.query.p != NULL && !query_check(call->options.query, NULL)) {
        deliver_bad_query(call);
    } else if (call->options.raw && call->options.query.n > 0) {
        deliver_refusal(call, 400, "the option query cannot go with format = raw");
    } else if (call->has_retried || rate_limit_admit(call, LIMIT_CALLS)) {
        call_key_make(call, is_built_in ? run_built_in : run_fetch);
    }
}

static void run_request(struct call *call)
{
    struct pipeline *p = call->pipeline;
    set_policy(call, policy_ref(p->registry->method_policies[method_index(call->method)]));
    call->outcome = OUTCOME_MISS;
    if (call->policy->rule.ttl_ms > 0)
        call->key = method_key(call->policy->settings->config, &call->caller, call->method,
                               call->params, false);
    if (rate_limit_admit(call, LIMIT_CALLS))
        run_fetch(call);
}

bool call_start(struct pipeline *pipeline, struct call *call)
{
    call->pipeline = pipeline;
    call->caller.client_id = call->client != NULL ? call->client->id : 0;
    call->responses = &pipeline->flights.cache->responses;
    call->outcome = OUTCOME_BYPASS;
    call->started_us = clock_now_us();
    if (call->name.p == NULL)
        call->name = SPAN("");
    if (call_is_tool(call))
        run_tool_call(call);
    else
        run_request(call);
    return call->state == CALL_ANSWERED;
}

/* A name that is in no list of ours may still be a tool for this caller, so only a failure counts,
 * and only one that an outage or a limit does not explain. */
static void note_if_unknown(const struct call *call)
{
    struct registry *registry = call->pipeline->registry;
    int code = call->served.code;
    if (!call_is_counted(call) || !registry->known || code == 429 || code == 503 || code == 504)
        return;
    const struct endpoint *endpoint = registry_find(registry, call->name);
    if (endpoint == NULL || (!endpoint->listed && !endpoint->built_in))
        stats_note_unknown(&registry->unknown, call->name);
}

void call_end(struct call *call)
{
    switch (call->state) {
    case CALL_RUNNING:
        break;
    case CALL_ANSWERED:
        if (call->served.code != 0)
            note_if_unknown(call);
        break;
    case CALL_QUEUED:
        startup_queue_remove(&call->pipeline->queue, call);
        break;
    case CALL_HASHING:
        call_key_cancel(call);
        break;
    case CALL_IN_FLIGHT:
        flight_leave(call);
        break;
    case CALL_IMPORTING:
        shared_cursor_cancel(call);
        break;
    case CALL_RENDERING:
        deliver_cancel(call);
        break;
    }
    invalidation_stop_awaiting(call);
    cached_response_free(&call->response);
    blob_unref(call->reply.owner);
    blob_unref(call->large_arguments);
    policy_unref(call->policy);
}

void pipeline_wake(struct pipeline *pipeline)
{
    startup_queue_run(&pipeline->queue, run_tool_call);
}

static void on_roots_applied(void *context)
{
    pipeline_wake(context);
}

static void retry_with_new_list(struct call *call)
{
    struct pipeline *p = call->pipeline;
    if (p->is_stopping) {
        deliver_failure(call, 503, SPAN("the proxy is shutting down"));
        return;
    }
    call->has_retried = true;
    call->prepare = NULL;
    p->reload_tools(p->context, &call->caller);
    startup_queue_add(&p->queue, call);
}

void pipeline_init(struct pipeline *pipeline, struct registry *registry, struct cache *cache,
                   struct upstream *upstream)
{
    *pipeline = (struct pipeline){
        .registry = registry,
        .flights = {.cache = cache, .registry = registry, .upstream = upstream},
    };
    pipeline->roots_timer = timer_new(on_roots_applied, pipeline);
    TAILQ_INIT(&pipeline->flights.health.waits);
    pipeline->flights.retry_with_new_list = retry_with_new_list;
    startup_queue_init(&pipeline->queue);
}

void pipeline_free(struct pipeline *pipeline)
{
    timer_free(pipeline->roots_timer);
    startup_queue_free(&pipeline->queue);
    table_free(&pipeline->flights.joinable);
    running_writes_free(&pipeline->flights.running_writes);
}
