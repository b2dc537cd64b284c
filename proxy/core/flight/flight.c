#include "proxy/core/flight/flight.h"

#include <sys/param.h>

#include "base/memory.h"
#include "cache/clock.h"
#include "proxy/core/entry/entry_build.h"
#include "proxy/core/view/served.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

enum {
    LINGER_MS = 10 * 60 * 1000, /* how long past its timeout an answer is still awaited */
    PROGRESS_TIMEOUTS_MAX = 10, /* progress extends a call to at most this many timeouts */
    JOINABLE_TIMEOUTS_MAX = 5, /* after this many, an overdue call may hang, so a retry asks anew */
    STORE_WAIT_MS = 2000,
    METHOD_STORE_WAIT_MS = 250,
};

#define TO(state) (1U << FLIGHT_##state)

const unsigned flight_transitions[FLIGHT_STATES] = {
    [FLIGHT_PREPARING] = TO(ASKING) | TO(BUILDING) | TO(CONFIRMING) | TO(CANCELLED),
    [FLIGHT_ASKING] = TO(OVERDUE) | TO(BUILDING) | TO(CANCELLED),
    [FLIGHT_OVERDUE] = TO(BUILDING) | TO(CANCELLED),
    [FLIGHT_BUILDING] = TO(CONFIRMING),
    [FLIGHT_CONFIRMING] = TO(STORING) | TO(PREPARING),
    [FLIGHT_STORING] = TO(DONE),
};

static void prepare(struct flight *f);

static void enter(struct flight *f, enum flight_state state)
{
    assert(flight_transitions[f->state] & 1U << state);
    if (f->pipeline->trace != NULL)
        f->pipeline->trace(true, f->state, state);
    f->state = state;
    f->next_feature = 0;
}

static bool awaits_reply(const struct flight *f)
{
    return f->state <= FLIGHT_OVERDUE;
}

/* Lifetime */

struct flight *flight_ref(struct flight *f)
{
    f->references++;
    return f;
}

static void drop_answer(struct flight *f)
{
    blob_unref(f->reply.owner);
    cached_response_free(&f->response);
    f->reply = (struct upstream_reply){0};
    f->response = (struct cached_response){0};
}

void flight_unref(struct flight *f)
{
    if (f == NULL || --f->references > 0)
        return;
    assert(f->state >= FLIGHT_DONE && f->waiter_count == 0 && f->upstream == NULL);
    for (EACH_FEATURE(feature, &f->pipeline->hooks, flight_freed))
        feature->flight_freed(feature, f);
    drop_answer(f);
    blob_unref(f->write.imported);
    request_free(&f->request);
    blob_unref(f->request_bytes);
    free(f);
}

static void release(void *flight)
{
    flight_unref(flight);
}

static void unpublish(struct flight *f)
{
    if (f->is_joinable)
        table_remove(&f->pipeline->flights, &f->node);
    f->is_joinable = false;
}

static struct wait *remove_waiter(struct flight *f, struct wait *wait)
{
    TAILQ_REMOVE(&f->waiters, wait, link);
    f->waiter_count--;
    if (f->leader == wait) {
        f->leader = NULL;
        f->request.caller.session = NULL;
    }
    return wait;
}

/* Waking one may end any other, or have it join again, so each is taken from the front. */
static void wake_waiters(struct flight *f)
{
    struct wait *wait;
    for (size_t left = f->waiter_count; left > 0 && (wait = TAILQ_FIRST(&f->waiters)); left--)
        wait_wake(remove_waiter(f, wait), WAIT_DONE);
}

/* The one exit. */
static void end(struct flight *f, enum flight_state state)
{
    enter(f, state);
    unpublish(f);
    wait_cancel(&f->wait);
    timer_free(f->timer);
    f->pipeline->tool_lists -= span_is(f->request.method, "tools/list");
    if (f->upstream != NULL) {
        upstream_cancel(f->upstream);
        f->upstream = NULL;
        for (EACH_FEATURE(feature, &f->pipeline->hooks, cancelled))
            feature->cancelled(feature, f);
    }
    assert(state == FLIGHT_DONE || f->waiter_count == 0);
    wake_waiters(f);
    flight_unref(f);
}

/* Waiters and their deadlines */

/* Wakes those whose deadline is at most that. They move to the front first, since waking one may
 * end any other. Returns the next deadline. */
static uint64_t wake_until(struct flight *f, uint64_t deadline_ms, const struct wait *spared,
                           enum wait_result result)
{
    uint64_t next_ms = UINT64_MAX;
    struct wait *wait, *earlier = TAILQ_LAST(&f->waiters, waits);
    for (size_t left = f->waiter_count; left > 0; left--) {
        wait = earlier;
        earlier = TAILQ_PREV(wait, waits, link);
        if (wait->deadline_ms > deadline_ms || wait == spared) {
            next_ms = MIN(next_ms, wait->deadline_ms);
        } else {
            TAILQ_REMOVE(&f->waiters, wait, link);
            TAILQ_INSERT_HEAD(&f->waiters, wait, link);
        }
    }
    while ((wait = TAILQ_FIRST(&f->waiters)) && wait != spared && wait->deadline_ms <= deadline_ms)
        wait_wake(remove_waiter(f, wait), result);
    return next_ms;
}

void flight_refuse(struct flight *f, enum not_stored reason)
{
    if (f->write.storage == STORE_BY_KEY)
        f->not_stored = reason;
    f->write.storage = MIN(f->write.storage, not_stored_reasons[reason].at_most);
    if (f->write.storage == STORE_BY_KEY)
        return;
    for (EACH_FEATURE(feature, &f->pipeline->hooks, refused))
        feature->refused(feature, f);
    if (reason == NOT_STORED_PRIVATE) {
        unpublish(f);
        wake_until(f, UINT64_MAX, f->leader, WAIT_ASK_ALONE);
    }
}

static void wake_at(struct flight *f, uint64_t at_ms)
{
    f->timer_ms = at_ms;
    if (at_ms != UINT64_MAX)
        timer_start(f->timer, at_ms > loop_now_ms() ? at_ms - loop_now_ms() : 0);
}

/* Keeps waiting without waiters, if that is of use: a late answer can still be stored, and a late
 * write still has to invalidate what was read meanwhile. */
static void linger_or_cancel(struct flight *f, bool is_wanted)
{
    if (!is_wanted || !request_is_tool(&f->request) || f->state != FLIGHT_ASKING ||
        !upstream_let_linger(f->upstream)) {
        end(f, FLIGHT_CANCELLED);
        return;
    }
    enter(f, FLIGHT_OVERDUE);
    f->deadline_ms = loop_now_ms() + LINGER_MS;
    wake_at(f, f->deadline_ms);
}

static void end_if_deserted(struct flight *f)
{
    const struct policy *policy = f->request.policy;
    if (f->state > FLIGHT_ASKING || f->waiter_count > 0 ||
        (f->state == FLIGHT_ASKING && f->is_joinable && request_is_tool(&f->request)))
        return;
    flight_refuse(f, NOT_STORED_NO_TTL);
    linger_or_cancel(f, rule_invalidates(&policy->rule) &&
                            !policy->settings->config->upstream.forward_cancel);
}

static void leave(struct wait *wait)
{
    struct flight *f = wait->target;
    remove_waiter(f, wait);
    if (f->state == FLIGHT_ASKING && f->waiter_count == 0 && upstream_caller_left(f->upstream))
        end(f, FLIGHT_CANCELLED);
    else
        end_if_deserted(f);
}

static uint64_t deadline_of(const struct request *request)
{
    return add_ms(request->started_us / 1000, request->timeout_ms);
}

void flight_join(struct flight *f, struct wait *wait)
{
    assert(f->state < FLIGHT_DONE);
    wait_begin(wait, leave, f);
    TAILQ_INSERT_TAIL(&f->waiters, wait, link);
    f->waiter_count++;
    f->deadline_ms = MAX(f->deadline_ms, MAX(deadline_of(wait->request), wait->deadline_ms));
    if (f->upstream != NULL && f->deadline_ms != UINT64_MAX)
        upstream_set_deadline(f->upstream, f->deadline_ms);
    if (awaits_reply(f) && wait->deadline_ms < f->timer_ms)
        wake_at(f, wait->deadline_ms);
}

static void on_timer(void *context)
{
    struct flight *f = flight_ref(context);
    uint64_t now_ms = loop_now_ms();
    assert(awaits_reply(f));
    if (f->state != FLIGHT_OVERDUE && f->deadline_ms <= now_ms)
        for (EACH_FEATURE(feature, &f->pipeline->hooks, timed_out))
            feature->timed_out(feature, f);
    f->timer_ms = UINT64_MAX;
    bool had_waiters = f->waiter_count > 0;
    uint64_t next_ms = wake_until(f, now_ms, NULL, WAIT_TIMED_OUT);
    if (awaits_reply(f) && f->deadline_ms <= now_ms) {
        linger_or_cancel(f, f->write.storage == STORE_BY_KEY ||
                                rule_invalidates(&f->request.policy->rule));
    } else if (awaits_reply(f)) {
        wake_at(f, MIN(MIN(next_ms, f->timer_ms), f->deadline_ms));
        if (had_waiters)
            end_if_deserted(f);
    }
    flight_unref(f);
}

/* What the upstream says before its reply */

static void on_notification(void *context, struct span method, struct span params)
{
    struct flight *f = context;
    bool is_progress = js_is(method, "notifications/progress");
    struct wait *wait;
    TAILQ_FOREACH (wait, &f->waiters, link) {
        const struct request *request = wait->request;
        if (is_progress && wait->deadline_ms != UINT64_MAX) {
            wait->deadline_ms =
                MIN(loop_now_ms() + wait->timeout_ms,
                    request->started_us / 1000 + wait->timeout_ms * PROGRESS_TIMEOUTS_MAX);
            f->deadline_ms = MAX(f->deadline_ms, wait->deadline_ms);
        }
        if (request->listener != NULL && (is_progress || wait == f->leader))
            request->listener->on_notification(request->context, method, params);
    }
}

static bool on_server_request(void *context, uint64_t id, struct span method, struct span params)
{
    struct flight *f = flight_ref(context);
    flight_refuse(f, NOT_STORED_PRIVATE);
    const struct request *asked = f->leader != NULL ? f->leader->request : NULL;
    flight_unref(f);
    return asked != NULL && asked->listener != NULL &&
           asked->listener->on_server_request(asked->context, id, method, params);
}

/* The steps, from the last to the first */

/* Callers that need no cursor are answered at once, and the others join again. */
static void store(struct flight *f)
{
    struct pipeline *pipeline = f->pipeline;
    const struct policy *policy = f->request.policy;
    enter(f, FLIGHT_STORING);
    if (f->reply.may_have_asked && f->write.storage > STORE_FOR_CURSORS)
        flight_refuse(f, NOT_STORED_PRIVATE_MAYBE);
    flight_refuse(f, cache_write_check(&f->write, pipeline->store, policy, &f->response));
    if (f->write.storage != STORE_BY_KEY)
        unpublish(f);
    wake_waiters(f);
    if (f->write.storage != STORE_BY_KEY && !f->write.as_fallback && f->waiter_count == 0) {
        end(f, FLIGHT_DONE);
        return;
    }
    struct barrier *barrier =
        barrier_new(&f->wait, policy->method == NULL ? STORE_WAIT_MS : METHOD_STORE_WAIT_MS,
                    release, flight_ref(f));
    for (EACH_FEATURE(feature, &pipeline->hooks, store))
        feature->store(feature, f, barrier);
    cache_write_start(&f->write, pipeline->store, policy, &f->response, barrier_on_stored, barrier);
}

static void confirm(struct flight *f)
{
    assert(f->state == FLIGHT_CONFIRMING);
    for (EACH_FEATURE_FROM(feature, &f->pipeline->hooks, before_store, f->next_feature)) {
        f->next_feature = feature->slot + 1;
        enum hook_result result = feature->before_store(feature, f);
        if (result == HOOK_REFUSE) {
            drop_answer(f);
            enter(f, FLIGHT_PREPARING);
            wake_at(f, loop_now_ms()); /* to find the next deadline */
            prepare(f);
        }
        if (result != HOOK_GO_ON)
            return;
    }
    store(f);
}

static void on_built(void *context)
{
    struct flight *f = context;
    const struct upstream_reply *reply = &f->reply;
    enter(f, FLIGHT_CONFIRMING);
    if (reply->asked || (reply->kind == REPLY_RESULT && reply->owner != NULL) ||
        (reply->kind == REPLY_ERROR && rpc_error_code(reply->text) == RPC_MISSING_CAPABILITY))
        flight_refuse(f, NOT_STORED_PRIVATE);
    if (reply->owner != NULL || code_is_upstream_failure(flight_code(f))) {
        flight_refuse(f, NOT_STORED_FAILURE);
    } else if (f->response.no_cache) {
        f->suspect = "the server gives such answers when it fails, so this one may be empty or "
                     "incomplete";
        flight_refuse(f, NOT_STORED_NO_CACHE);
    } else if (f->response.no_store) {
        flight_refuse(f, NOT_STORED_MAY_BE_FAILURE);
    }
    confirm(f);
}

/* The reply is charged already. `copies` is how many times its size must be free beside it. */
static void drop_unless_room(struct flight *f, size_t copies)
{
    size_t size = f->reply.text.n;
    if (f->request.origin == ORIGIN_PROXY || size < MEMORY_SMALL ||
        memory_has_room_beside(blob_span(f->reply.owner).n, copies * size))
        return;
    struct upstream_reply failure = failure_of_dropped(f->request.policy);
    blob_unref(f->reply.owner);
    f->reply = failure_with_owner(&failure);
}

/* Runs on the worker pool if the reply is large. */
static void build(void *context)
{
    struct flight *f = context;
    const struct request *request = &f->request;
    const struct policy *policy = request->policy;
    struct upstream_reply *reply = &f->reply;
    drop_unless_room(f, 1); /* a response takes about twice the reply's size, and frees the reply */
    if (reply->kind == REPLY_FAILURE ||
        (reply->kind == REPLY_RESULT && !rpc_is_complete(reply->text)))
        return;
    if (policy->method == NULL) {
        entry_build(&f->response, reply, policy, &f->view);
    } else {
        f->response.owner = blob_ref(reply->owner);
        f->response.parts[0] = reply->text;
        f->response.ttl_ms = method_ttl_ms(reply->text, request->caller.headers.n > 0);
    }
    if (reply->kind != REPLY_ERROR) {
        blob_unref(reply->owner);
        reply->owner = NULL;
    }
}

static void on_reply(void *context, const struct upstream_reply *reply)
{
    struct flight *f = context;
    enter(f, FLIGHT_BUILDING);
    f->upstream = NULL;
    timer_stop(f->timer);
    f->reply = reply->kind == REPLY_FAILURE ? failure_with_owner(reply) : *reply;
    if (reply->kind != REPLY_FAILURE)
        blob_ref(reply->owner);
    f->write.answered = moment_now();
    f->response.id = entry_id_new();
    f->response.timestamp_ms = f->write.answered.wall_ms;
    f->response.execution_time_ms = f->write.answered.boot_ms - f->write.asked.boot_ms;
    for (EACH_FEATURE(feature, &f->pipeline->hooks, after_reply))
        feature->after_reply(feature, f);
    drop_unless_room(f, 2); /* so that replies that wait for the pool leave room to build */
    work_run(f->reply.text.n, build, on_built, f);
}

/* A client must be able to connect and list while slow tools fill max_concurrent, so a tool list
 * may exceed it if it is the only one. */
static bool may_skip_queue(const struct flight *f)
{
    const struct request *request = &f->request;
    uint64_t limit = request->policy->settings->config->upstream.max_concurrent;
    return request->origin == ORIGIN_PROXY || span_is(request->method, "server/discover") ||
           (span_is(request->method, "tools/list") && f->pipeline->tool_lists == 1 &&
            upstream_status(f->pipeline->upstream).running >= limit);
}

static void ask(struct flight *f)
{
    static const struct upstream_listener listener = {on_notification, on_server_request};
    const struct request *request = &f->request;
    const struct endpoint *endpoint = registry_find(f->pipeline->registry, request->name);
    struct upstream_request sent = {
        .caller = &request->caller,
        .method = request_is_tool(request) ? SPAN("tools/call") : request->method,
        .params = request->params,
        .arguments = request->sent_arguments,
        .input_schema = endpoint != NULL ? endpoint->input_schema : SPAN_NONE,
        .urgent = may_skip_queue(f),
        .is_read = request_is_tool(request) && rule_is_known_read(&request->policy->rule),
        .deadline_ms = f->deadline_ms != UINT64_MAX ? f->deadline_ms : 0,
        .sent_count =
            request->origin == ORIGIN_PROXY ? NULL : &request->policy->stats->upstream_calls,
    };
    enter(f, FLIGHT_ASKING);
    f->write.asked = moment_now();
    f->upstream = upstream_call(f->pipeline->upstream, &sent, &listener, on_reply, f);
}

/* If the leader has left while a feature waited, the next waiter's request is sent. */
static void promote_waiter(struct flight *f)
{
    if (f->leader != NULL || (f->leader = TAILQ_FIRST(&f->waiters)) == NULL)
        return;
    struct request left = f->request;
    blob_unref(f->request_bytes);
    f->request_bytes = request_copy(&f->request, f->leader->request);
    policy_unref(f->request.policy);
    f->request.policy = policy_ref(left.policy); /* a reload may have given that waiter another */
    request_free(&left);
}

static void prepare(struct flight *f)
{
    assert(f->state == FLIGHT_PREPARING);
    promote_waiter(f);
    for (EACH_FEATURE_FROM(feature, &f->pipeline->hooks, before_ask, f->next_feature)) {
        f->next_feature = feature->slot + 1;
        if (feature->before_ask(feature, f) == HOOK_WAIT)
            return;
    }
    ask(f);
}

static void on_wake(struct wait *wait)
{
    struct flight *f = CONTAINER_OF(wait, struct flight, wait);
    if (f->state == FLIGHT_STORING) {
        f->is_stored = wait->result == WAIT_DONE;
        end(f, FLIGHT_DONE);
    } else if (f->state == FLIGHT_CONFIRMING) {
        confirm(f);
    } else if (f->response.owner != NULL) {
        timer_stop(f->timer);
        enter(f, FLIGHT_CONFIRMING);
        confirm(f);
    } else {
        prepare(f);
    }
}

/* Starting and sharing */

/* Each session may have a child, or a session at a URL, with lists and resources of its own. */
static struct flight_key flight_key_of(const struct request *request,
                                       struct generations generations)
{
    const struct upstream_config *config = &request->policy->settings->config->upstream;
    bool is_by_session = !request_is_tool(request) &&
                         (config->url != NULL || config->processes == PROCESSES_PER_SESSION);
    return (struct flight_key){request->key, generations,
                               is_by_session ? request->caller.session : NULL};
}

struct flight *flight_find(struct pipeline *pipeline, const struct request *request,
                           struct generations generations)
{
    if (pipeline->flights.count == 0)
        return NULL;
    struct flight_key key = flight_key_of(request, generations);
    struct table_node *node =
        table_find(&pipeline->flights, (struct span){(const char *)&key, sizeof key});
    if (node == NULL)
        return NULL;
    /* A call made after a purge must not get an answer that was asked for before it. */
    struct flight *f = CONTAINER_OF(node, struct flight, node);
    if (!store_was_purged(pipeline->store, f->write.next_purge, &key.key, f->request.name))
        return f;
    unpublish(f);
    return NULL;
}

static bool insists_on_upstream(const struct request *request)
{
    return request->cache_use == CACHE_REFRESH && request->origin != ORIGIN_KEEP_WARM;
}

/* A retry after a timeout joins the call that timed out, since its answer may come at any moment.
 */
bool flight_is_worth_joining(const struct flight *f, const struct request *request)
{
    if (f->state == FLIGHT_PREPARING) /* a feature may yet give it a stored answer */
        return !insists_on_upstream(request) || insists_on_upstream(&f->request);
    if (f->state == FLIGHT_OVERDUE)
        return request->cache_use != CACHE_REFRESH &&
               loop_now_ms() - f->started_ms < f->request.timeout_ms * JOINABLE_TIMEOUTS_MAX;
    return !flight_has_answer(f);
}

/* Lets other calls join, and lets the answer be stored in the endpoint's own view. */
static void publish(struct flight *f, struct generations generations)
{
    const struct request *request = &f->request;
    const struct policy *policy = request->policy;
    struct flight *replaced = flight_find(f->pipeline, request, generations);
    if (replaced != NULL)
        unpublish(replaced);
    f->key = flight_key_of(request, generations);
    f->view.view = request_stored_view(request);
    f->write.storage = STORE_BY_KEY;
    f->write.key = request->key;
    f->write.generations = generations;
    f->write.next_purge = store_next_purge(f->pipeline->store);
    f->write.as_fallback = policy->method != NULL && policy->method->has_fallback;
    if (f->write.as_fallback)
        f->write.fallback_key = method_key(policy->settings->config, &request->caller,
                                           request->method, request->params, true);
    f->is_joinable = policy->rule.ttl_ms > 0;
    if (f->is_joinable)
        table_add(&f->pipeline->flights, &f->node, (struct span){(char *)&f->key, sizeof f->key});
}

struct flight *flight_start(struct pipeline *pipeline, const struct request *request,
                            const struct generations *generations, struct wait *leader)
{
    const struct policy *policy = request->policy;
    struct flight *f = xmalloc(sizeof *f);
    *f = (struct flight){
        .pipeline = pipeline,
        .references = 2,
        .leader = leader,
        .wait = {on_wake, &f->request},
        .timer = timer_new(on_timer, f),
        .started_ms = loop_now_ms(),
        .deadline_ms = deadline_of(request),
        .cursor_key = signing_key(pipeline->store, policy->settings->config, "cursor",
                                  request->caller.headers),
        .view = {span_of(policy->name), request_view(request), &policy->settings->counter,
                 &f->cursor_key},
        .write = {STORE_SHAREABLE, .asked = moment_now()},
    };
    TAILQ_INIT(&f->waiters);
    f->request_bytes = request_copy(&f->request, request);
    pipeline->tool_lists += span_is(request->method, "tools/list");
    if (generations != NULL)
        publish(f, *generations);
    f->view.includes_answer = generations != NULL || request_may_need_other_view(request);
    wake_at(f, f->deadline_ms);
    if (leader != NULL)
        flight_join(f, leader);
    if (request->origin == ORIGIN_TASK)
        on_reply(f, request->task_result);
    else
        prepare(f);
    if (leader == NULL) /* nobody keeps the session alive */
        f->request.caller.session = NULL;
    return f;
}
