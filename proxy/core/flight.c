#include "proxy/core/flight.h"

#include <inttypes.h>
#include <sys/param.h>

#include "proxy/core/flight_reply.h"
#include "proxy/core/rate_limit.h"
#include "proxy/core/shared_fetch.h"
#include "proxy/loop/timer.h"

enum {
    LINGER_MS = 10 * 60 * 1000, /* how long past its timeout an answer is still awaited */
    PROGRESS_TIMEOUTS_MAX = 10, /* progress extends a call to at most this many timeouts */
    JOINABLE_TIMEOUTS_MAX = 5, /* after this many, an overdue call may hang, so a retry asks anew */
};

/* Deadlines */

static void wake_at(struct flight *f, uint64_t at_ms)
{
    f->timer_ms = at_ms;
    if (at_ms != UINT64_MAX)
        timer_start(f->timer, at_ms > loop_now_ms() ? at_ms - loop_now_ms() : 0);
}

static void cancel(struct flight *f)
{
    if (f->upstream != NULL)
        upstream_cancel(f->upstream);
    flight_invalidate(f);
    flight_free(f);
}

/* Keeps waiting without waiters, if that is of use: a late answer can still be stored, and a late
 * write still has to invalidate what was read meanwhile. */
static bool linger(struct flight *f)
{
    bool is_wanted = f->write.by_key || rule_invalidates(&f->policy->rule);
    if (!is_wanted || f->policy->method != NULL || f->upstream == NULL ||
        !upstream_let_linger(f->upstream))
        return false;
    if (f->write.lease != NULL)
        lease_release(f->write.lease);
    f->state = FLIGHT_OVERDUE;
    f->deadline_ms = loop_now_ms() + LINGER_MS;
    wake_at(f, f->deadline_ms);
    return true;
}

static void time_out(struct flight *f, struct call *call)
{
    uint64_t timeout_ms = call->policy->rule.timeout_ms;
    bool was_extended = call->deadline_ms > call->started_us / 1000 + timeout_ms;
    char *why = xformat("the upstream did not answer within the timeout of %" PRIu64 " ms%s",
                        timeout_ms, was_extended ? ", which its progress had extended" : "");
    flight_await_invalidation(f, call);
    flight_fail(f, call, &(struct upstream_reply){REPLY_FAILURE, span_of(why), .status = 504});
    free(why);
}

/* Each waiter has its own deadline. Returns the next one. */
static uint64_t time_out_waiters(struct flight *f)
{
    uint64_t next_ms = UINT64_MAX;
    struct call *call;
    /* Late calls move to the front first, since a callback may end any other waiter. */
    for (struct call *next = TAILQ_FIRST(&f->waiters); (call = next) != NULL;) {
        next = TAILQ_NEXT(call, link);
        if (call->deadline_ms > loop_now_ms()) {
            next_ms = MIN(next_ms, call->deadline_ms);
        } else {
            TAILQ_REMOVE(&f->waiters, call, link);
            TAILQ_INSERT_HEAD(&f->waiters, call, link);
        }
    }
    while ((call = TAILQ_FIRST(&f->waiters)) != NULL && call->deadline_ms <= loop_now_ms()) {
        time_out(f, flight_remove_waiter(f, call));
        call_notify(call);
    }
    return next_ms;
}

static void on_timer(void *context)
{
    struct flight *f = context;
    if (f->state != FLIGHT_ASKING && f->state != FLIGHT_OVERDUE) {
        flight_stop_waiting(f);
        return;
    }
    if (f->state == FLIGHT_ASKING && f->deadline_ms <= loop_now_ms()) {
        f->policy->stats->upstream_timeouts += !f->is_ours;
        flight_count_failure(f, 504, SPAN("the upstream did not answer within the timeout"));
        flight_invalidate(f);
    }
    f->is_timing_out = true;
    f->timer_ms = UINT64_MAX;
    uint64_t next_ms = time_out_waiters(f);
    f->is_timing_out = false;
    if (f->deadline_ms > loop_now_ms())
        wake_at(f, MIN(MIN(next_ms, f->timer_ms), f->deadline_ms));
    else if (f->state == FLIGHT_OVERDUE || !linger(f))
        cancel(f);
}

static void extend_deadlines(struct flight *f)
{
    struct call *call;
    TAILQ_FOREACH (call, &f->waiters, link) {
        uint64_t timeout_ms = call->policy->rule.timeout_ms;
        if (call->deadline_ms != UINT64_MAX)
            call->deadline_ms = MIN(loop_now_ms() + timeout_ms,
                                    call->started_us / 1000 + timeout_ms * PROGRESS_TIMEOUTS_MAX);
        f->deadline_ms = MAX(f->deadline_ms, call->deadline_ms);
    }
}

static void wait_for(struct flight *f, struct call *call)
{
    flight_add_waiter(f, call);
    if (f->state != FLIGHT_ASKING && f->state != FLIGHT_OVERDUE)
        return;
    f->deadline_ms = MAX(f->deadline_ms, call->deadline_ms);
    if (f->upstream != NULL && f->deadline_ms != UINT64_MAX)
        upstream_set_deadline(f->upstream, f->deadline_ms);
    if (call->deadline_ms < f->timer_ms)
        wake_at(f, call->deadline_ms);
}

void flight_leave(struct call *call)
{
    struct flight *f = call->flight;
    flight_remove_waiter(f, call);
    if (f->state != FLIGHT_ASKING || f->waiter_count > 0 || f->is_timing_out ||
        (f->is_joinable && call_is_tool(call)))
        return;
    f->write.by_key = false;
    if (f->policy->settings->config->upstream.forward_cancel || !linger(f))
        cancel(f);
}

/* Asking */

static void on_notification(void *context, struct span method, struct span params)
{
    struct flight *f = context;
    bool is_for_all = js_is(method, "notifications/progress");
    if (is_for_all)
        extend_deadlines(f);
    struct call *call;
    TAILQ_FOREACH (call, &f->waiters, link)
        if (call->listener != NULL && (is_for_all || call == f->leader))
            call->listener->on_notification(call->context, method, params);
}

static bool on_server_request(void *context, uint64_t id, struct span method, struct span params)
{
    struct flight *f = context;
    flight_make_private(f);
    return f->leader != NULL && f->leader->listener != NULL &&
           f->leader->listener->on_server_request(f->leader->context, id, method, params);
}

static void on_reply(void *context, const struct upstream_reply *reply)
{
    struct flight *f = context;
    struct call *call;
    TAILQ_FOREACH (call, &f->waiters, link)
        call->served.retry_after_s = reply->retry_after_s;
    flight_on_reply(f, reply);
}

/* A client must be able to connect and list while slow tools fill max_concurrent, so a tool list
 * may exceed it if it is the only one. */
static bool may_skip_queue(const struct flight *f, const struct call *call)
{
    uint64_t limit = f->policy->settings->config->upstream.max_concurrent;
    return f->is_ours || span_is(call->method, "server/discover") ||
           (f->is_tool_list && f->flights->tool_lists == 1 &&
            upstream_status(f->flights->upstream).running >= limit);
}

/* Large arguments travel beside the params, which then have {} in their place. */
static struct span params_of(const struct call *call, struct buf *scratch)
{
    struct span params = call->params, arguments = call->arguments;
    if (call_is_tool(call) && params.n == 0) {
        bool are_inline = arguments.n > 0 && call->large_arguments == NULL;
        buf_add_string(scratch, "{\"name\":");
        js_quote(scratch, call->name);
        js_add_member(scratch, "arguments", are_inline ? arguments : SPAN("{}"));
        buf_add_char(scratch, '}');
        return buf_span(scratch);
    }
    if (call->large_arguments == NULL || (uintptr_t)arguments.p - (uintptr_t)params.p >= params.n)
        return params;
    buf_add(scratch, span_between(params.p, arguments.p));
    buf_add_string(scratch, "{}");
    buf_add(scratch, span_between(arguments.p + arguments.n, params.p + params.n));
    return buf_span(scratch);
}

static void ask_upstream(struct flight *f, const struct call *call)
{
    static const struct upstream_listener listener = {on_notification, on_server_request};
    const struct endpoint *endpoint = registry_find(f->flights->registry, call->name);
    struct buf params = {0};
    struct upstream_request request = {
        .caller = &call->caller,
        .method = call_is_tool(call) ? SPAN("tools/call") : call->method,
        .params = params_of(call, &params),
        .arguments = call->large_arguments,
        .input_schema = endpoint != NULL ? endpoint->input_schema : SPAN_NONE,
        .urgent = may_skip_queue(f, call),
        .deadline_ms = call->deadline_ms != UINT64_MAX ? call->deadline_ms : 0,
        .sent_count = f->is_ours ? NULL : &f->policy->stats->upstream_calls,
    };
    f->policy->stats->refreshes += f->leader == NULL || call->origin == ORIGIN_KEEP_WARM;
    flight_invalidate(f);
    f->upstream = upstream_call(f->flights->upstream, &request, &listener, on_reply, f);
    buf_free(&params);
}

/* Lets other calls join, and lets the answer be stored in the endpoint's own view. */
static void publish(struct flight *f, const struct call *call, const struct flight_key *key)
{
    f->key = *key;
    f->view.view = deliver_default_view(f->policy);
    f->write.by_key = true;
    f->write.key = key->key;
    f->write.generations = key->generations;
    f->write.next_purge = store_next_purge(f->flights->cache->store);
    f->write.as_fallback = !call_is_tool(call) && f->policy->method->has_fallback;
    if (f->write.as_fallback)
        f->write.fallback_key = method_key(f->policy->settings->config, &call->caller, call->method,
                                           call->params, true);
    f->is_joinable = f->policy->rule.ttl_ms > 0;
    if (f->is_joinable)
        table_add(&f->flights->joinable, &f->node, (struct span){(char *)&f->key, sizeof f->key});
}

static struct flight *flight_new(struct flights *flights, const struct call *call,
                                 const struct flight_key *key)
{
    struct flight *f = xcalloc(1, sizeof *f);
    f->flights = flights;
    f->ask_alone = flight_alone;
    f->policy = policy_ref(call->policy);
    f->is_ours = call->origin == ORIGIN_PROXY;
    f->is_tool_list = span_is(call->method, "tools/list");
    flights->tool_lists += f->is_tool_list;
    f->has_identity = call->caller.headers.n > 0;
    f->write.asked = moment_now();
    f->health_failures = flights->health.failures;
    f->roots_changes = upstream_roots_changes(flights->upstream);
    f->may_have_roots = f->policy->settings->config->upstream.has_one_client ||
                        js_get(call->caller.capabilities, "roots").n > 0;
    /* If this poll succeeds, the upstream was well again from the start of the call. */
    if (flights->health.is_failing && !f->is_ours && call_is_tool(call))
        flights->health.poll(flights->health.context);
    TAILQ_INIT(&f->waiters);
    f->cursor_key = signing_key(flights->cache->store, f->policy->settings->config, "cursor",
                                call->caller.headers);
    f->view = (struct view_request){
        .endpoint = span_of(f->policy->name),
        .view = deliver_view(call),
        .counter = &f->policy->settings->counter,
        .cursor_key = &f->cursor_key,
        .includes_answer = true,
    };
    if (key != NULL)
        publish(f, call, key);
    f->timer = timer_new(on_timer, f);
    f->started_ms = loop_now_ms();
    f->deadline_ms = call->deadline_ms;
    wake_at(f, f->deadline_ms);
    return f;
}

static void lead(struct flight *f, struct call *call)
{
    wait_for(f, call);
    f->leader = call;
    if (call->origin == ORIGIN_TASK)
        flight_on_reply(f, call->task_result);
    else if (!shared_fetch_start(f, call, ask_upstream))
        ask_upstream(f, call);
}

/* Each session may have a child, or a session at a URL, with lists and resources of its own. */
static struct flight_key key_of_call(const struct call *call, struct generations generations)
{
    const struct upstream_config *config = &call->policy->settings->config->upstream;
    bool is_by_session =
        !call_is_tool(call) && (config->url != NULL || config->processes == PROCESSES_PER_SESSION);
    return (struct flight_key){call->key, generations, is_by_session ? call->caller.session : NULL};
}

static struct flight *find(struct flights *flights, const struct flight_key *key)
{
    struct table_node *node =
        table_find(&flights->joinable, (struct span){(const char *)key, sizeof *key});
    if (node == NULL)
        return NULL;
    /* A call made after a purge must not get an answer that was asked for before it. */
    struct flight *f = CONTAINER_OF(node, struct flight, node);
    if (!store_was_purged(flights->cache->store, f->write.next_purge, &key->key,
                          span_of(f->policy->name)))
        return f;
    flight_unpublish(f);
    return NULL;
}

/* A retry after a timeout joins the call that timed out, since its answer may come at any moment.
 */
static bool is_worth_joining(const struct flight *f, const struct call *call)
{
    if (f->may_take_shared && call->cache_use == CACHE_REFRESH)
        return call->origin == ORIGIN_KEEP_WARM;
    if (f->state != FLIGHT_OVERDUE)
        return f->state != FLIGHT_STORING;
    return call->cache_use != CACHE_REFRESH &&
           loop_now_ms() - f->started_ms < f->policy->rule.timeout_ms * JOINABLE_TIMEOUTS_MAX;
}

void flight_alone(struct flights *flights, struct call *call)
{
    lead(flight_new(flights, call, NULL), call);
}

void flight_share(struct flights *flights, struct call *call, struct generations generations)
{
    struct flight_key key = key_of_call(call, generations);
    struct flight *f = find(flights, &key);
    if (f != NULL && is_worth_joining(f, call)) {
        call->outcome = OUTCOME_JOINED;
        wait_for(f, call);
        return;
    }
    if (!rate_limit_admit(call, LIMIT_UPSTREAM_CALLS))
        return;
    if (f != NULL)
        flight_unpublish(f);
    call->outcome = call->policy->rule.ttl_ms > 0 ? OUTCOME_MISS : OUTCOME_BYPASS;
    lead(flight_new(flights, call, &key), call);
}

void flight_refresh(struct flights *flights, const struct call *call,
                    struct generations generations)
{
    struct flight_key key = key_of_call(call, generations);
    struct flight *f = find(flights, &key);
    if (f != NULL && (f->state != FLIGHT_OVERDUE || is_worth_joining(f, call)))
        return;
    if (!rate_limit_take(call, LIMIT_UPSTREAM_CALLS))
        return;
    if (f != NULL)
        flight_unpublish(f);
    f = flight_new(flights, call, &key);
    if (!shared_fetch_start(f, call, ask_upstream))
        ask_upstream(f, call);
}

bool flight_join_answered(struct flights *flights, struct call *call,
                          struct generations generations)
{
    struct flight_key key = key_of_call(call, generations);
    struct flight *f = find(flights, &key);
    if (f == NULL || f->state != FLIGHT_STORING ||
        moment_age_ms(f->write.answered, moment_now()) >=
            policy_lifetimes(call->policy, &f->response).ttl_ms)
        return false;
    call->outcome = OUTCOME_HIT;
    flight_answer_or_wait(f, call);
    return true;
}
