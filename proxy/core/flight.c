#include "proxy/core/flight.h"

#include <inttypes.h>

#include "proxy/core/cache_write.h"
#include "proxy/core/entry_build.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

enum {
    LINGER_MS = 10 * 60 * 1000, /* how long past its timeout an answer is still awaited */

    /* How long waiters wait for the store, whose lock another process may hold for any time. */
    STORE_WAIT_MS = 2000,
    METHOD_STORE_WAIT_MS = 250,
};

enum flight_state {
    FLIGHT_ASKING,   /* the upstream has the call */
    FLIGHT_OVERDUE,  /* it still has, but the waiters have been told that it timed out */
    FLIGHT_BUILDING, /* the reply is being normalized */
    FLIGHT_STORING,  /* the entry is being written; callers that need no cursor have the answer */
};

/* What calls must have in common to share a flight. */
struct flight_key {
    struct key key;
    struct generations generations;
    const struct upstream_session *session; /* if the answer may depend on it; else NULL */
};

struct flight {
    struct flights *flights;
    struct policy *policy;
    enum flight_state state;
    struct flight_key key;
    struct table_node node;
    bool is_joinable, is_ours, has_identity, has_failed, is_tool_list;

    struct calls waiters;
    size_t waiter_count;
    struct call *leader; /* the waiter whose request was sent, until it leaves */

    struct upstream_call *upstream;
    struct timer *timer;
    struct cache_write write;
    struct key cursor_key;
    struct view_request view;
    struct upstream_reply reply; /* its owner is a reference, if it is to be passed on as it came */
    bool is_unfinished;          /* the result asks for input, or is a task */
    struct cached_response response;
};

static void unpublish(struct flight *f)
{
    if (f->is_joinable)
        table_remove(&f->flights->joinable, &f->node);
    f->is_joinable = false;
}

static void flight_free(struct flight *f)
{
    unpublish(f);
    f->flights->tool_lists -= f->is_tool_list;
    timer_free(f->timer);
    blob_unref(f->reply.owner);
    cached_response_free(&f->response);
    policy_unref(f->policy);
    free(f);
}

static void invalidate(const struct flight *f)
{
    if (!f->is_ours)
        cache_invalidate(f->flights->cache->store, f->flights->registry, f->policy);
}

/* Waiters */

static void join(struct flight *f, struct call *call)
{
    call->state = CALL_IN_FLIGHT;
    call->flight = f;
    TAILQ_INSERT_TAIL(&f->waiters, call, link);
    f->waiter_count++;
}

static struct call *detach(struct flight *f, struct call *call)
{
    if (call == NULL)
        return NULL;
    TAILQ_REMOVE(&f->waiters, call, link);
    f->waiter_count--;
    call->state = CALL_RUNNING;
    call->flight = NULL;
    if (f->leader == call)
        f->leader = NULL;
    return call;
}

static struct call *next_waiter(struct flight *f)
{
    return detach(f, TAILQ_FIRST(&f->waiters));
}

/* The answer will depend on who asked, so it is not stored, and the others ask for themselves. */
static void make_private(struct flight *f)
{
    unpublish(f);
    f->write.by_key = f->write.as_fallback = false;
    for (struct call *call = TAILQ_FIRST(&f->waiters), *next; call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call != f->leader) {
            call->outcome = OUTCOME_MISS;
            flight_alone(f->flights, detach(f, call));
        }
    }
}

static bool deliver_stale(struct flight *f, struct call *call, int code)
{
    return (code == 429 || code >= 500) && lookup_deliver_stale(f->flights->cache, call);
}

/* A flight that has timed out may fail again later, and is counted once. */
static void count_failure(struct flight *f)
{
    f->policy->stats->upstream_failures += !f->is_ours && !f->has_failed;
    f->has_failed = true;
}

static void fail_waiters(struct flight *f, const struct upstream_reply *failure)
{
    unpublish(f);
    count_failure(f);
    for (struct call *call; (call = next_waiter(f)) != NULL; call_notify(call))
        if (!deliver_stale(f, call, failure->status))
            deliver_upstream_failure(call, failure);
}

static void answer(struct flight *f, struct call *call, bool is_stored)
{
    int code = f->response.answer.code;
    if (deliver_stale(f, call, code))
        return;
    if (f->reply.owner != NULL && !call_wants_envelope(call)) {
        deliver_passed(call, &f->reply, code);
    } else if (f->is_unfinished) {
        deliver_failure(call, 502,
                        SPAN("the tool asks for input, which only MCP clients can give"));
    } else {
        uint64_t ttl_ms = policy_lifetimes(f->policy, &f->response).ttl_ms;
        deliver(call, &f->response,
                &(struct delivery){.outcome = call->outcome,
                                   .view = deliver_view(call),
                                   .store = is_stored ? f->flights->cache->store : NULL,
                                   .ttl_ms = (int64_t)ttl_ms});
    }
}

static void answer_all(struct flight *f, bool is_stored)
{
    unpublish(f);
    for (struct call *call; (call = next_waiter(f)) != NULL; call_notify(call))
        answer(f, call, is_stored);
}

/* Whether the caller has to wait for the write: because its view may be cut, and a cursor is only
 * given for what has been stored, or so that a fallback exists once a client has seen a list. */
static bool needs_store(const struct flight *f, const struct call *call)
{
    if (!call_is_tool(call))
        return f->write.as_fallback;
    struct view_options view = deliver_view(call);
    if (!call_wants_envelope(call) && (f->response.untouched || f->reply.owner != NULL))
        return false;
    return !f->is_unfinished && view.max_tokens > 0 &&
           (f->response.truncated || !cached_response_has_view(&f->response, view));
}

static void answer_or_wait(struct flight *f, struct call *call)
{
    if (needs_store(f, call))
        join(f, call);
    else
        answer(f, call, false);
}

/* The answer */

static void on_stored(void *context, bool is_stored)
{
    answer_all(context, is_stored);
    flight_free(context);
}

/* Runs on the worker pool if the reply is large. */
static void build_response(void *context)
{
    struct flight *f = context;
    f->is_unfinished = f->reply.kind == REPLY_RESULT && !rpc_is_complete(f->reply.text);
    if (f->is_unfinished)
        return;
    if (f->policy->method == NULL) {
        entry_build(&f->response, &f->reply, f->policy, &f->view);
    } else {
        f->response.owner = blob_ref(f->reply.owner);
        f->response.parts[0] = f->reply.text;
        f->response.ttl_ms = method_ttl_ms(f->reply.text, f->has_identity);
    }
    if (f->reply.kind != REPLY_ERROR) {
        blob_unref(f->reply.owner);
        f->reply.owner = NULL;
    }
}

static bool lacks_capability(const struct upstream_reply *reply)
{
    int64_t code;
    return reply->kind == REPLY_ERROR && js_to_int(js_get(reply->text, "code"), &code) &&
           code == RPC_MISSING_CAPABILITY;
}

static void on_built(void *context)
{
    struct flight *f = context;
    struct store *store = f->flights->cache->store;
    if (f->is_unfinished || f->reply.asked || lacks_capability(&f->reply))
        make_private(f);
    if (f->response.answer.code != 0)
        count_failure(f);
    if (f->reply.owner != NULL)
        f->write.by_key = f->write.as_fallback = false;
    cache_write_decide(&f->write, store, f->policy, &f->response);
    if (!f->write.by_key)
        unpublish(f);

    f->state = FLIGHT_STORING;
    struct call *call;
    for (size_t left = f->waiter_count; left > 0 && (call = next_waiter(f)) != NULL; left--) {
        answer_or_wait(f, call);
        call_notify(call);
    }
    if (!f->write.by_key && !f->write.as_fallback && f->waiter_count == 0) {
        flight_free(f);
        return;
    }
    timer_start(f->timer, f->policy->method == NULL ? STORE_WAIT_MS : METHOD_STORE_WAIT_MS);
    cache_write_start(&f->write, store, f->policy, &f->response, on_stored, f);
}

static void on_reply(void *context, const struct upstream_reply *reply)
{
    struct flight *f = context;
    f->state = FLIGHT_BUILDING;
    f->upstream = NULL;
    timer_stop(f->timer);
    invalidate(f);
    if (reply->kind == REPLY_FAILURE) {
        fail_waiters(f, reply);
        flight_free(f);
        return;
    }
    f->write.answered = moment_now();
    f->reply = *reply;
    blob_ref(reply->owner);
    f->response.id = entry_id_new();
    f->response.timestamp_ms = f->write.answered.wall_ms;
    f->response.execution_time_ms = f->write.answered.boot_ms - f->write.asked.boot_ms;
    work_run(reply->text.n, build_response, on_built, f);
}

/* Giving up */

static void cancel(struct flight *f)
{
    upstream_cancel(f->upstream);
    invalidate(f);
    flight_free(f);
}

/* Keeps waiting without waiters, if that is of use: a late answer can still be stored, and a late
 * write still has to invalidate what was read meanwhile. */
static bool linger(struct flight *f)
{
    bool is_wanted = f->write.by_key || f->policy->rule.invalidates.count > 0;
    if (!is_wanted || f->policy->method != NULL || !upstream_let_linger(f->upstream))
        return false;
    timer_start(f->timer, LINGER_MS);
    return true;
}

static void time_out(struct flight *f)
{
    char *why = xformat("the upstream did not answer within the timeout of %" PRIu64 " ms",
                        f->policy->rule.timeout_ms);
    f->state = FLIGHT_OVERDUE;
    f->policy->stats->upstream_timeouts += !f->is_ours;
    invalidate(f);
    fail_waiters(f, &(struct upstream_reply){REPLY_FAILURE, span_of(why), .status = 504});
    free(why);
    if (!linger(f))
        cancel(f);
}

static void on_timer(void *context)
{
    struct flight *f = context;
    switch (f->state) {
    case FLIGHT_ASKING:
        time_out(f);
        break;
    case FLIGHT_OVERDUE:
        cancel(f);
        break;
    case FLIGHT_BUILDING:
        break;
    case FLIGHT_STORING:
        answer_all(f, false);
        break;
    }
}

void flight_leave(struct call *call)
{
    struct flight *f = call->flight;
    detach(f, call);
    if (f->state != FLIGHT_ASKING || f->waiter_count > 0 || (f->is_joinable && call_is_tool(call)))
        return;
    f->state = FLIGHT_OVERDUE;
    f->write.by_key = false;
    if (f->policy->settings->config->upstream.forward_cancel || !linger(f))
        cancel(f);
}

/* Asking */

static void on_notification(void *context, struct span method, struct span params)
{
    struct flight *f = context;
    bool is_for_all = js_is(method, "notifications/progress");
    struct call *call;
    TAILQ_FOREACH (call, &f->waiters, link)
        if (call->listener != NULL && (is_for_all || call == f->leader))
            call->listener->on_notification(call->context, method, params);
}

static bool on_server_request(void *context, uint64_t id, struct span method, struct span params)
{
    struct flight *f = context;
    make_private(f);
    return f->leader != NULL && f->leader->listener != NULL &&
           f->leader->listener->on_server_request(f->leader->context, id, method, params);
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

static void ask_upstream(struct flight *f, const struct call *call)
{
    static const struct upstream_listener listener = {on_notification, on_server_request};
    const struct endpoint *endpoint = registry_find(f->flights->registry, call->name);
    struct buf params = {0};
    if (call_is_tool(call) && call->params.n == 0) {
        buf_add_string(&params, "{\"name\":");
        js_quote(&params, call->name);
        js_add_member(&params, "arguments", call->arguments.n > 0 ? call->arguments : SPAN("{}"));
        buf_add_char(&params, '}');
    }
    struct upstream_request request = {
        .caller = &call->caller,
        .method = call_is_tool(call) ? SPAN("tools/call") : call->method,
        .params = call->params.n > 0 ? call->params : buf_span(&params),
        .input_schema = endpoint != NULL ? endpoint->input_schema : SPAN_NONE,
        .urgent = may_skip_queue(f, call),
    };
    f->policy->stats->upstream_calls += !f->is_ours;
    invalidate(f);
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
    f->policy = policy_ref(call->policy);
    f->is_ours = call->origin == ORIGIN_PROXY;
    f->is_tool_list = span_is(call->method, "tools/list");
    flights->tool_lists += f->is_tool_list;
    f->has_identity = call->caller.headers.n > 0;
    f->write.asked = moment_now();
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
    if (call->deadline_ms != UINT64_MAX)
        timer_start(f->timer,
                    call->deadline_ms > loop_now_ms() ? call->deadline_ms - loop_now_ms() : 0);
    return f;
}

static void lead(struct flight *f, struct call *call)
{
    join(f, call);
    f->leader = call;
    if (call->origin == ORIGIN_TASK)
        on_reply(f, call->task_result);
    else
        ask_upstream(f, call);
}

/* A server at a URL may have a session for each of ours, with lists and resources of its own. */
static struct flight_key key_of_call(const struct call *call, struct generations generations)
{
    bool is_by_session = !call_is_tool(call) && call->policy->settings->config->upstream.url;
    return (struct flight_key){call->key, generations, is_by_session ? call->caller.session : NULL};
}

static struct flight *find(struct flights *flights, const struct flight_key *key)
{
    struct table_node *node =
        table_find(&flights->joinable, (struct span){(const char *)key, sizeof *key});
    return node != NULL ? CONTAINER_OF(node, struct flight, node) : NULL;
}

void flight_alone(struct flights *flights, struct call *call)
{
    lead(flight_new(flights, call, NULL), call);
}

void flight_share(struct flights *flights, struct call *call, struct generations generations)
{
    struct flight_key key = key_of_call(call, generations);
    struct flight *f = find(flights, &key);
    if (f != NULL && f->state != FLIGHT_STORING) {
        call->outcome = OUTCOME_JOINED;
        join(f, call);
        return;
    }
    if (f != NULL)
        unpublish(f);
    call->outcome = call->policy->rule.ttl_ms > 0 ? OUTCOME_MISS : OUTCOME_BYPASS;
    lead(flight_new(flights, call, &key), call);
}

void flight_refresh(struct flights *flights, const struct call *call,
                    struct generations generations)
{
    struct flight_key key = key_of_call(call, generations);
    if (find(flights, &key) == NULL)
        ask_upstream(flight_new(flights, call, &key), call);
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
    answer_or_wait(f, call);
    return true;
}
