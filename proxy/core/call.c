/*
 * The steps of a call. Each returns the next state, or WAIT. When the wait ends, the same step runs
 * again and finds the result in call->wait. A hit runs straight through: see run().
 */
#include "proxy/core/call.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/hex.h"
#include "base/memory.h"
#include "cache/clock.h"
#include "proxy/core/entry/invalidation.h"
#include "proxy/core/flight/flight.h"
#include "proxy/core/request_key.h"
#include "proxy/loop/timer.h"
#include "query/query.h"

#define WAIT CALL_STATES
#define TO(state) (1U << CALL_##state)

const unsigned call_transitions[CALL_STATES] = {
    [CALL_POLICY] = TO(KEY) | TO(DONE),
    [CALL_KEY] = TO(LOOKUP) | TO(FETCH) | TO(DONE),
    [CALL_LOOKUP] = TO(VIEW) | TO(FETCH) | TO(STALE) | TO(DONE),
    [CALL_FETCH] = TO(VIEW) | TO(STALE) | TO(POLICY) | TO(DONE),
    [CALL_STALE] = TO(VIEW) | TO(FETCH),
    [CALL_VIEW] = TO(DONE) | TO(COMMIT) | TO(FETCH) | TO(VIEW),
    [CALL_COMMIT] = TO(DONE),
    [CALL_DONE] = TO(POLICY),
};

enum {
    NAME_MAX_BYTES = 1024,
    OWN_TIMEOUT_MS = 50000, /* for a poll or our own tool list, which nobody else would give up */
    FALLBACK_AFTER_MS = 5000,
    STALE_AFTER_MS = 3000, /* or after this many times as long as the stale answer took: */
    STALE_AFTER_TIMES = 4,
};

/* The store as one run of the steps sees it. It is closed before the call waits or is done. */
struct reading {
    bool is_open, has_entry;
    struct generations generations; /* of the call's policy */
    struct found found;
};

static void open_store(const struct call *call, struct reading *reading)
{
    if (reading->is_open)
        return;
    reading->is_open = true;
    store_read_begin(call->pipeline->store);
    reading->generations = policy_generations(call->request.policy, call->pipeline->store);
}

static enum call_state fail(struct call *call, int code, const char *message)
{
    served_fail(&call->served, &call->request, code, span_of(message));
    return CALL_DONE;
}

static bool is_within_rate(struct call *call, enum client_limit limit)
{
    unsigned seconds = request_take_rate(&call->request, limit);
    if (seconds > 0)
        served_refuse_rate(&call->served, &call->request, limit, seconds);
    return seconds == 0;
}

static void set_timeout(struct call *call, uint64_t timeout_ms)
{
    call->wait.timeout_ms = timeout_ms;
    call->wait.deadline_ms = add_ms(call->request.started_us / 1000, timeout_ms);
}

/* POLICY */

static void find_policy(struct call *call)
{
    struct request *request = &call->request;
    struct registry *registry = call->pipeline->registry;
    policy_unref(request->policy);
    if (!request_is_tool(request))
        request->policy = policy_ref(registry->method_policies[method_index(request->method)]);
    else if ((call->endpoint = registry_find(registry, request->name)) != NULL)
        request->policy = policy_ref(call->endpoint->policy);
    else
        request->policy = registry_unlisted_policy(registry, request->name, &request->caller);
    request->timeout_ms = request->policy->rule.timeout_ms;
    if (request->origin == ORIGIN_PROXY)
        request->timeout_ms = MIN(request->timeout_ms, OWN_TIMEOUT_MS);
    set_timeout(call, request->timeout_ms);
}

static bool is_built_in(const struct call *call)
{
    return call->endpoint != NULL && call->endpoint->built_in;
}

/* A tool that the caller may not use is refused as one that does not exist. */
static bool check_name(struct call *call)
{
    struct request *request = &call->request;
    struct span *name = &request->name;
    if (name->n > NAME_MAX_BYTES || memchr(name->p, '\0', name->n) != NULL) {
        name->n = MIN(name->n, NAME_MAX_BYTES);
        served_refuse(&call->served, request, 404,
                      "Unknown tool: a name has at most 1024 bytes, and no NUL");
        return false;
    }
    bool is_hidden = request->policy->rule.hide == HIDE_ON && request->origin != ORIGIN_PROXY;
    if (is_built_in(call) || (!is_hidden && client_may_call(request->client, *name)))
        return true;
    if (!is_hidden)
        client_log_refusal(request->client, "it may not call %s", request->policy->name);
    served_refuse(&call->served, request, 404, "Unknown tool: %.*s", SPAN_ARG(*name));
    return false;
}

static bool is_admitted(struct call *call)
{
    for (EACH_FEATURE_FROM(feature, &call->pipeline->hooks, admit, call->next_feature)) {
        call->next_feature = feature->slot;
        if (!call->pipeline->is_stopping && feature->admit(feature, call) == HOOK_WAIT)
            return false;
    }
    return true;
}

static enum call_state hold(struct call *call)
{
    const struct upstream_config *limits = &call->request.policy->settings->config->upstream;
    if (call->pipeline->held.count >= limits->max_concurrent + limits->max_queued)
        return fail(call, 503, "more calls are waiting than max_queued allows");
    wait_queue_add(&call->pipeline->held, &call->wait);
    return WAIT;
}

static bool check_options(struct call *call)
{
    const struct call_options *options = &call->request.options;
    if (call->prepare != NULL && !call->prepare(call, call->endpoint))
        return false;
    if (options->query.p != NULL && !query_check(options->query, NULL))
        served_refuse_query(&call->served, &call->request);
    else if (options->raw && options->query.n > 0)
        served_refuse(&call->served, &call->request, 400,
                      "the option query cannot go with format = raw");
    return !served_is_set(&call->served);
}

static enum call_state step_policy(struct call *call)
{
    assert(call->state == CALL_POLICY && call->flight == NULL);
    bool is_tool = request_is_tool(&call->request);
    call->served.outcome = is_tool ? OUTCOME_BYPASS : OUTCOME_MISS;
    if (call->wait.result == WAIT_TIMED_OUT)
        return fail(call, 504, "the upstream was not ready within the timeout");
    find_policy(call);
    if (is_tool && !check_name(call))
        return CALL_DONE;
    if (is_tool && !is_admitted(call))
        return hold(call);
    if (call->is_retry)
        return CALL_KEY;
    bool goes_on = (!is_tool || check_options(call)) && is_within_rate(call, LIMIT_CALLS);
    return goes_on ? CALL_KEY : CALL_DONE;
}

/* KEY */

static bool is_cached(const struct request *request)
{
    const struct rule *rule = &request->policy->rule;
    return (rule->ttl_ms > 0 || rule->not_found_ttl_ms > 0) && request->cache_use < CACHE_BYPASS;
}

/* Why the call will not read the cache, or NULL. A feature may have given a reason already. */
static const char *reason_to_skip(const struct call *call)
{
    const struct policy *policy = call->request.policy;
    enum cache_use use = call->request.cache_use;
    if (policy->settings->config->cache.off)
        return "cache-off";
    if (policy->rule.ttl_ms == 0)
        return policy->rule.effect == EFFECT_WRITES ? "writes" : "no-ttl";
    if (use == CACHE_BYPASS)
        return call->served.detail != NULL ? call->served.detail : "private";
    return use == CACHE_NO_STORE ? "no-store" : use == CACHE_REFRESH ? "refresh" : NULL;
}

static enum call_state step_key(struct call *call)
{
    assert(call->state == CALL_KEY);
    struct request *request = &call->request;
    enum wait_result result = call->wait.result;
    if (result == WAIT_NONE &&
        (result = request_key_make(&call->wait, &call->scratch)) == WAIT_NONE)
        return WAIT;
    if (result == WAIT_FAILED) {
        served_refuse(&call->served, request, 400, "%s", buf_string(&call->scratch));
        return CALL_DONE;
    }
    if (is_built_in(call))
        return CALL_LOOKUP;
    if (request->options.refresh && request->cache_use == CACHE_NORMAL)
        request->cache_use = CACHE_REFRESH;
    for (EACH_FEATURE(feature, &call->pipeline->hooks, key))
        feature->key(feature, call);
    if (request_is_tool(request) || request->policy->rule.ttl_ms > 0)
        hex_write(call->served.key, request->key.bytes, KEY_SHORT_DIGITS / 2);
    call->served.detail = reason_to_skip(call);
    return is_cached(request) && request->cache_use == CACHE_NORMAL ? CALL_LOOKUP : CALL_FETCH;
}

/* LOOKUP */

static enum call_state serve_entry(struct call *call, struct reading *reading, enum outcome outcome)
{
    const struct found *found = &reading->found;
    int64_t left_ms = (int64_t)policy_lifetimes(call->request.policy, &found->head).ttl_ms -
                      (int64_t)found->freshness.age_ms;
    reading->has_entry = call->delivery.is_stored = true;
    call->served.outcome = outcome;
    call->served.age_ms = found->freshness.age_ms;
    /* A watch can invalidate an entry before its ttl ends. */
    call->served.ttl_ms = found->freshness.state == FRESH || left_ms < 0 ? left_ms : -1;
    return CALL_VIEW;
}

#define CURSOR_GONE "the answer behind this cursor is gone; call the original tool again"

static enum call_state look_up_cursor(struct call *call, struct reading *reading)
{
    struct pipeline *pipeline = call->pipeline;
    if (call->cursor_id == 0)
        for (EACH_FEATURE(feature, &pipeline->hooks, built_in))
            feature->built_in(feature, call);
    if (served_is_set(&call->served))
        return CALL_DONE;
    if (!lookup_id(&reading->found, pipeline->store, call->cursor_id)) {
        for (EACH_FEATURE(feature, &pipeline->hooks, not_found))
            if (call->wait.result == WAIT_NONE && feature->not_found(feature, call) == HOOK_WAIT)
                return WAIT;
        return fail(call, 410, CURSOR_GONE);
    }
    struct span name = call->delivery.endpoint = reading->found.entry.endpoint;
    const struct endpoint *source = registry_find(pipeline->registry, name);
    if ((source != NULL && source->policy->rule.hide == HIDE_ON) ||
        !client_may_call(call->request.client, name))
        return fail(call, 410, CURSOR_GONE);
    call->delivery.view.notes.invalidated =
        store_is_invalidated(pipeline->store, &reading->found.entry);
    serve_entry(call, reading, OUTCOME_HIT);
    call->served.ttl_ms = 0;
    return CALL_VIEW;
}

static enum call_state miss(struct call *call, const char *detail)
{
    if (call->served.detail == NULL)
        call->served.detail = detail;
    return CALL_FETCH;
}

static struct freshness freshness_of_flight(const struct call *call, const struct flight *flight)
{
    struct lifetimes lifetimes = policy_lifetimes(call->request.policy, &flight->response);
    return freshness_at(flight->write.answered, flight->write.generations,
                        flight->write.generations, &lifetimes, moment_now());
}

static enum call_state step_lookup(struct call *call, struct reading *reading)
{
    assert(call->state == CALL_LOOKUP && call->flight == NULL);
    struct pipeline *pipeline = call->pipeline;
    const struct request *request = &call->request;
    struct found *found = &reading->found;
    open_store(call, reading);
    if (is_built_in(call))
        return look_up_cursor(call, reading);

    /* An answer that is only waiting for the store is as good as stored. */
    struct flight *flight = flight_find(pipeline, request, reading->generations);
    bool is_storing = flight != NULL && flight_has_answer(flight) &&
                      (found->freshness = freshness_of_flight(call, flight)).state == FRESH;
    if (!is_storing &&
        !lookup_key(found, pipeline->store, request->policy, &request->key, reading->generations))
        return miss(call, "new");
    for (EACH_FEATURE(feature, &pipeline->hooks, found))
        if (feature->found(feature, call, &found->freshness) == HOOK_REFUSE)
            return CALL_STALE;
    if (is_storing) {
        call->flight = flight_ref(flight);
        call->served.outcome = OUTCOME_HIT;
        return CALL_FETCH;
    }
    if (found->freshness.state == EXPIRED)
        return miss(call, memcmp(&found->entry.generations, &reading->generations,
                                 sizeof reading->generations) != 0
                              ? "invalidated"
                              : "expired");
    if (found->freshness.state == STALE_WHILE_REVALIDATING &&
        (flight == NULL ||
         !(flight_has_answer(flight) || flight_is_worth_joining(flight, request))) &&
        request_take_rate(request, LIMIT_UPSTREAM_CALLS) == 0)
        flight_unref(flight_start(pipeline, request, &reading->generations, NULL));
    delivery_choose_view(&call->delivery, &found->head);
    return serve_entry(call, reading,
                       found->freshness.state == FRESH ? OUTCOME_HIT : OUTCOME_STALE);
}

/* FETCH */

static void leave_flight(struct call *call)
{
    flight_unref(call->flight);
    call->flight = NULL;
}

/*
 * A caller does not wait long for what a stored answer can stand in for, unless it has asked for a
 * new one. A list that is merely slow is awaited, or its fallback would never be renewed.
 */
static void shorten_timeout(struct call *call, struct reading *reading)
{
    const struct request *request = &call->request;
    bool is_tool = request_is_tool(request);
    bool may_wait_less = is_tool ? request->policy->rule.stale_if_error_ms > 0
                                 : span_is(request->method, "server/discover") ||
                                       !upstream_status(call->pipeline->upstream).usable;
    uint64_t patience_ms = request->timeout_ms;
    if (may_wait_less && lookup_stale(&reading->found, call->pipeline->store, request)) {
        patience_ms = !is_tool                              ? FALLBACK_AFTER_MS
                      : request->cache_use == CACHE_REFRESH ? OWN_TIMEOUT_MS
                                                            : STALE_AFTER_MS;
        patience_ms = MAX(patience_ms, STALE_AFTER_TIMES * reading->found.head.execution_time_ms);
    }
    set_timeout(call, MIN(request->timeout_ms, patience_ms));
}

/* `generations` is NULL for a flight that no other call can join. */
static enum call_state start_flight(struct call *call, const struct generations *generations)
{
    if (!is_within_rate(call, LIMIT_UPSTREAM_CALLS))
        return CALL_DONE;
    call->flight = flight_start(call->pipeline, &call->request, generations, &call->wait);
    return WAIT;
}

static enum call_state join_or_start(struct call *call, struct reading *reading)
{
    const struct request *request = &call->request;
    if (!is_cached(request))
        return start_flight(call, NULL);
    open_store(call, reading);
    shorten_timeout(call, reading);
    struct flight *flight = flight_find(call->pipeline, request, reading->generations);
    if (flight == NULL || !flight_is_worth_joining(flight, request)) {
        call->served.outcome = request->policy->rule.ttl_ms > 0 ? OUTCOME_MISS : OUTCOME_BYPASS;
        return start_flight(call, &reading->generations);
    }
    call->served.outcome = OUTCOME_JOINED;
    call->flight = flight_ref(flight);
    flight_join(flight, &call->wait);
    return WAIT;
}

/* Whether the caller is given the upstream's reply, or a failure, in place of a response. */
static bool gets_reply(const struct call *call)
{
    const struct upstream_reply *reply = &call->flight->reply;
    return reply->owner != NULL &&
           !(reply->kind == REPLY_ERROR && request_wants_envelope(&call->request));
}

static void want_flight_view(struct call *call)
{
    delivery_choose_view(&call->delivery, &call->flight->response);
    call->delivery.view.notes.suspect =
        call->request.origin != ORIGIN_PROXY ? call->flight->suspect : NULL;
    call->delivery.is_stored = call->flight->is_stored;
}

/* A list waits too, so that its fallback exists once a client has seen it; and a refresh, so that
 * no other proxy serves the former answer after it. */
static bool needs_store(struct call *call)
{
    if (!request_is_tool(&call->request))
        return call->flight->write.as_fallback;
    if (call->request.cache_use == CACHE_REFRESH && call->request.origin != ORIGIN_PROXY &&
        call->flight->write.storage == STORE_BY_KEY)
        return true;
    want_flight_view(call);
    return call->request.cache_use != CACHE_NO_STORE && !gets_reply(call) &&
           delivery_needs_cursors(&call->delivery, &call->flight->response);
}

/* The Mcp-Param headers come from the tool's schema, which must have changed. The tool has not run.
 */
static enum call_state start_again(struct call *call)
{
    leave_flight(call);
    call->is_retry = true;
    call->next_feature = 0;
    for (EACH_FEATURE(feature, &call->pipeline->hooks, outdated))
        feature->outdated(feature, call);
    return CALL_POLICY;
}

static enum call_state take_answer(struct call *call)
{
    struct flight *flight = call->flight;
    struct served *served = &call->served;
    assert(flight_has_answer(flight));
    if (flight->reply.kind == REPLY_ERROR && request_is_tool(&call->request) && !call->is_retry &&
        rpc_error_code(flight->reply.text) == RPC_HEADER_MISMATCH)
        return start_again(call);
    if (flight->state == FLIGHT_STORING && needs_store(call)) {
        flight_join(flight, &call->wait);
        return WAIT;
    }
    served->retry_after_s = flight->reply.retry_after_s;
    served->is_shared = flight->write.imported != NULL;
    if (served->is_shared)
        served->outcome = OUTCOME_HIT;
    else
        served->not_stored = not_stored_reasons[flight->not_stored].name;
    bool is_good = flight->suspect == NULL && !code_is_upstream_failure(flight_code(flight));
    return is_good ? CALL_VIEW : CALL_STALE;
}

static enum call_state step_fetch(struct call *call, struct reading *reading)
{
    assert(call->state == CALL_FETCH);
    if (call->flight == NULL)
        return join_or_start(call, reading);
    if (call->wait.result == WAIT_ASK_ALONE) {
        leave_flight(call);
        call->served.outcome = OUTCOME_MISS;
        return start_flight(call, NULL);
    }
    if (call->wait.result != WAIT_TIMED_OUT)
        return take_answer(call);
    if (call->flight->write.storage == STORE_BY_KEY)
        call->served.not_stored = not_stored_reasons[NOT_STORED_FAILURE].name;
    return CALL_STALE;
}

/* STALE */

static enum call_state step_stale(struct call *call, struct reading *reading)
{
    assert(call->state == CALL_STALE);
    const struct request *request = &call->request;
    open_store(call, reading);
    if (!lookup_stale(&reading->found, call->pipeline->store, request)) {
        /* If it stopped waiting early for an answer that is gone now, it waits on. */
        if (call->flight != NULL && !flight_has_answer(call->flight) &&
            call->wait.timeout_ms < request->timeout_ms)
            leave_flight(call);
        return call->flight != NULL ? CALL_VIEW : CALL_FETCH;
    }
    delivery_choose_view(&call->delivery, &reading->found.head);
    call->served.is_vouched = false;
    call->delivery.view.notes.stale = true;
    serve_entry(call, reading, request_is_tool(request) ? OUTCOME_STALE : OUTCOME_HIT);
    if (!request_is_tool(request))
        call->served.ttl_ms = -1;
    return CALL_VIEW;
}

/* VIEW */

static void time_out(struct call *call)
{
    const struct wait *wait = &call->wait;
    bool was_extended = wait->deadline_ms > call->request.started_us / 1000 + wait->timeout_ms;
    char *why = xformat("the upstream did not answer within the timeout of %" PRIu64 " ms%s",
                        wait->timeout_ms, was_extended ? ", which its progress had extended" : "");
    served_set_failure(&call->served, &call->request,
                       &(struct upstream_reply){REPLY_FAILURE, span_of(why), .status = 504});
    free(why);
}

static enum wait_result deliver_flight(struct call *call)
{
    const struct flight *flight = call->flight;
    struct served *served = &call->served;
    if (!flight_has_answer(flight)) {
        time_out(call);
    } else if (!gets_reply(call)) {
        uint64_t ttl_ms = policy_lifetimes(flight->request.policy, &flight->response).ttl_ms;
        served->age_ms =
            served->outcome == OUTCOME_HIT ? freshness_of_flight(call, flight).age_ms : 0;
        served->ttl_ms = (int64_t)(ttl_ms - MIN(served->age_ms, ttl_ms));
        want_flight_view(call);
        return deliver_response(&call->delivery, &flight->response);
    } else if (flight->reply.kind == REPLY_FAILURE) {
        served_set_failure(served, &call->request, &flight->reply);
    } else if (request_wants_envelope(&call->request)) {
        fail(call, 502, "the tool asks for input, which only MCP clients can give");
    } else {
        served_set_passed(served, &flight->reply, flight_code(flight));
    }
    return WAIT_DONE;
}

/* The entry is damaged, or gone, or lacks the original. */
static enum call_state skip_entry(struct call *call, struct reading *reading)
{
    bool lacks_original = reading->has_entry && call->delivery.view.raw &&
                          reading->found.head.layout.original_size == 0;
    reading->has_entry = false;
    call->served.outcome = call->cursor_id != 0 ? OUTCOME_BYPASS : OUTCOME_MISS;
    if (call->cursor_id != 0)
        return fail(call, 410, CURSOR_GONE);
    if (call->flight != NULL) /* it was to stand in for a failure */
        return CALL_VIEW;
    return miss(call, lacks_original                   ? "no-original"
                      : call->delivery.has_other_rules ? "outdated"
                                                       : "damaged");
}

static enum call_state step_view(struct call *call, struct reading *reading)
{
    assert(call->state == CALL_VIEW);
    const struct request *request = &call->request;
    struct served *served = &call->served;
    enum wait_result result = call->wait.result;
    if (result == WAIT_NONE)
        result = reading->has_entry ? deliver_entry(&call->delivery, &reading->found)
                                    : deliver_flight(call);
    if (result == WAIT_NONE)
        return WAIT;
    if (result == WAIT_FAILED)
        return skip_entry(call, reading);
    if (result == WAIT_NO_MEMORY && outcome_is_from_cache(served->outcome)) {
        served->outcome = OUTCOME_BYPASS;
        fail(call, 503, MEMORY_REFUSAL);
    } else if (result == WAIT_NO_MEMORY) {
        struct upstream_reply dropped = failure_of_dropped(request->policy);
        served_set_failure(served, request, &dropped);
    } else if (served->ttl_ms > 0 && span_is(request->method, "resources/read")) {
        /* It is cached, so the upstream has to report changes to it. */
        upstream_watch_resource(call->pipeline->upstream, &request->caller,
                                js_get(request->params, "uri"));
    }
    return call->flight != NULL && call->flight->has_invalidated ? CALL_COMMIT : CALL_DONE;
}

/* COMMIT */

static enum call_state step_commit(struct call *call)
{
    assert(call->state == CALL_COMMIT && served_is_set(&call->served));
    if (call->wait.result == WAIT_NONE) {
        leave_flight(call);
        invalidation_await(call->pipeline, &call->wait);
        return WAIT;
    }
    if (call->wait.result == WAIT_TIMED_OUT)
        log_warning("the invalidation by %s is not committed after %d s; until it is, other "
                    "proxies on this cache directory may serve older answers",
                    call->request.policy->name, COMMIT_WAIT_MS / 1000);
    return CALL_DONE;
}

/* DONE */

static void step_done(struct call *call)
{
    assert(call->state == CALL_DONE && call->wait.cancel == NULL);
    struct served *served = &call->served;
    leave_flight(call);
    if (served->outcome == OUTCOME_HIT)
        served->detail = served->is_shared ? "shared" : NULL;
    else if (served->outcome == OUTCOME_STALE)
        served->detail =
            call->delivery.view.notes.stale ? "stale-if-error" : "stale-while-revalidate";
    if (served_is_set(served))
        for (EACH_FEATURE(feature, &call->pipeline->hooks, done))
            feature->done(feature, call);
}

/* The machine */

static enum call_state step(struct call *call, struct reading *reading)
{
    switch (call->state) {
    case CALL_POLICY:
        return step_policy(call);
    case CALL_KEY:
        return step_key(call);
    case CALL_LOOKUP:
        return step_lookup(call, reading);
    case CALL_FETCH:
        return step_fetch(call, reading);
    case CALL_STALE:
        return step_stale(call, reading);
    case CALL_VIEW:
        return step_view(call, reading);
    case CALL_COMMIT:
        return step_commit(call);
    case CALL_DONE:
    case CALL_STATES:
        break;
    }
    abort();
}

static void enter(struct call *call, enum call_state state)
{
    assert(call_transitions[call->state] & 1U << state);
    if (call->pipeline->trace != NULL)
        call->pipeline->trace(false, call->state, state);
    call->state = state;
    call->wait.result = WAIT_NONE;
}

/* Takes steps until the call waits or is done. Returns whether it is done. */
static bool run(struct call *call)
{
    struct reading reading;
    reading.is_open = reading.has_entry = false;
    for (enum call_state next; call->state != CALL_DONE && (next = step(call, &reading)) != WAIT;)
        enter(call, next);
    if (reading.is_open)
        store_read_end(call->pipeline->store);
    if (call->state != CALL_DONE) {
        assert(call->wait.cancel != NULL);
        return false;
    }
    step_done(call);
    return true;
}

static void on_wake(struct wait *wait)
{
    struct call *call = CONTAINER_OF(wait, struct call, wait);
    if (run(call))
        call->done(call);
}

bool call_start(struct pipeline *pipeline, struct call *call)
{
    assert(call->pipeline == NULL && call->state == CALL_POLICY);
    struct request *request = &call->request;
    call->pipeline = pipeline;
    call->wait.wake = on_wake;
    call->wait.request = request;
    call->delivery.cache = pipeline->cache;
    call->delivery.wait = &call->wait;
    call->delivery.served = &call->served;
    request->caller.client_id = request->client != NULL ? request->client->id : 0;
    request->started_us = clock_now_us();
    if (request->name.p == NULL)
        request->name = SPAN("");
    return run(call);
}

bool call_continue_as_task(struct call *call, struct span tool, const struct upstream_reply *result)
{
    struct request *request = &call->request;
    served_free(&call->served);
    call->served = (struct served){0};
    request->origin = ORIGIN_TASK;
    request->cache_use = MAX(request->cache_use, CACHE_BYPASS);
    request->method = request->params = SPAN_NONE;
    request->name = tool;
    request->task_result = result;
    request->started_us = clock_now_us();
    enter(call, CALL_POLICY);
    return run(call);
}

bool call_hang_up(struct call *call)
{
    const struct flight *f = call->flight;
    return f != NULL && f->upstream != NULL &&
           (f->waiter_count > 1 || upstream_caller_left(f->upstream));
}

void call_end(struct call *call)
{
    wait_cancel(&call->wait);
    leave_flight(call);
    served_free(&call->served);
    buf_free(&call->scratch);
    request_free(&call->request);
}
