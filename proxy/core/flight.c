#include "proxy/core/flight.h"

#include <inttypes.h>
#include <sodium.h>

#include "proxy/core/cache_write.h"
#include "proxy/core/core.h"
#include "proxy/core/entry_build.h"
#include "proxy/core/lookup.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

enum {
    LINGER_MS = 10 * 60 * 1000, /* how long past its timeout an answer is still awaited */
    STORE_PATIENCE_MS = 2000,   /* another process may hold the store's lock for any time */
};

enum flight_state {
    FLIGHT_ASKING,  /* the upstream has the call */
    FLIGHT_OVERDUE, /* it still has, but the waiters have been told that it timed out */
    FLIGHT_READING, /* the reply is being normalized */
    FLIGHT_STORING, /* the record is being written; callers that need no cursor have it already */
};

struct flight {
    struct core *core;
    struct policy *policy;
    enum flight_state state;
    struct keeping keeping; /* its name is the flight's: a moved mark makes callers start another */
    struct table_node node;
    bool is_joinable, is_ours, has_failed;

    struct calls waiters;
    size_t waiter_count;
    struct call *leader; /* the waiter whose request was sent, until it leaves */

    struct upstream_call *upstream;
    struct timer *timer;
    struct key cursor_key;
    struct view_request how;
    struct upstream_reply reply; /* its owner is a reference, until the record is made */
    bool is_unfinished;          /* the result asks for input, or is a task */
    struct cached_response response;
};

static void unpublish(struct flight *f)
{
    if (f->is_joinable)
        table_remove(&f->core->flights.joinable, &f->node);
    f->is_joinable = false;
}

static void flight_free(struct flight *f)
{
    unpublish(f);
    f->core->flights.count--;
    timer_free(f->timer);
    blob_unref(f->reply.owner);
    cached_response_free(&f->response);
    policy_unref(f->policy);
    free(f);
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
static void make_personal(struct flight *f)
{
    unpublish(f);
    f->keeping.by_key = false;
    for (struct call *call = TAILQ_FIRST(&f->waiters), *next; call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call != f->leader) {
            call->outcome = OUTCOME_MISS;
            flight_alone(detach(f, call));
        }
    }
}

static bool allows_stale(int code)
{
    return code == 429 || code >= 500;
}

/* A flight that has timed out may fail again later. */
static void count_failure(struct flight *f)
{
    f->policy->stats->upstream_failures += !f->is_ours && !f->has_failed;
    f->has_failed = true;
}

static void fail_waiters(struct flight *f, int code, struct span message, struct span challenge)
{
    unpublish(f);
    count_failure(f);
    for (struct call *call; (call = next_waiter(f)) != NULL;)
        if (!allows_stale(code) || !lookup_serve_stale(call))
            deliver_failure(call, code, message, challenge);
}

static void answer(struct flight *f, struct call *call, bool is_stored)
{
    int code = f->response.answer.code;
    if (allows_stale(code) && lookup_serve_stale(call))
        return;
    if (f->reply.owner != NULL && !call->wants_bare) {
        deliver_passed(call, &f->reply, code);
    } else if (f->is_unfinished) {
        deliver_failure(call, 502, SPAN("the tool asks for input, which only MCP clients can give"),
                        SPAN_NONE);
    } else {
        deliver(call, &f->response,
                &(struct delivery){.outcome = call->outcome,
                                   .view = deliver_shape(call),
                                   .is_stored = is_stored,
                                   .ttl_ms = (int64_t)policy_lifetimes(f->policy, code).ttl_ms});
    }
}

static void answer_all(struct flight *f, bool is_stored)
{
    unpublish(f);
    for (struct call *call; (call = next_waiter(f)) != NULL;)
        answer(f, call, is_stored);
}

/* Whether this caller's view may be cut. A cursor is only given for what has been stored. */
static bool needs_store(const struct flight *f, const struct call *call)
{
    struct view_options view = deliver_shape(call);
    if (!call->wants_bare && (f->response.untouched || f->reply.owner != NULL))
        return false;
    return !f->is_unfinished && view.max_tokens > 0 &&
           (f->response.truncated || !cached_response_has_view(&f->response, view));
}

/* The answer */

static void on_stored(void *context, bool is_stored)
{
    answer_all(context, is_stored);
    flight_free(context);
}

static void read_reply(void *context)
{
    struct flight *f = context;
    f->is_unfinished = f->reply.kind == REPLY_RESULT && !rpc_is_complete(f->reply.text);
    if (f->is_unfinished)
        return;
    reading_record(&f->response, &f->reply, f->policy, &f->how);
    if (f->reply.kind != REPLY_ERROR) { /* which MCP passes on as it came */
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

static void on_read(void *context)
{
    struct flight *f = context;
    if (f->is_unfinished || f->reply.asked || lacks_capability(&f->reply))
        make_personal(f);
    if (f->response.answer.code != 0)
        count_failure(f);
    f->keeping.by_key = f->keeping.by_key && f->reply.owner == NULL &&
                        keep_is_allowed(f->core, f->policy, &f->keeping, &f->response);
    if (!f->keeping.by_key)
        unpublish(f);

    f->state = FLIGHT_STORING;
    struct call *call;
    for (size_t left = f->waiter_count; left > 0 && (call = next_waiter(f)) != NULL; left--) {
        if (needs_store(f, call))
            join(f, call);
        else
            answer(f, call, false);
    }
    if (!f->keeping.by_key && f->waiter_count == 0) {
        flight_free(f);
        return;
    }
    timer_start(f->timer, STORE_PATIENCE_MS);
    keep_record(f->core, f->policy, &f->keeping, &f->response, on_stored, f);
}

static void on_reply(void *context, const struct upstream_reply *reply)
{
    struct flight *f = context;
    f->upstream = NULL;
    timer_stop(f->timer);
    if (!f->is_ours)
        keep_invalidate(f->core, f->policy);
    if (reply->kind == REPLY_FAILURE) {
        fail_waiters(f, reply->status, reply->text, reply->challenge);
        flight_free(f);
        return;
    }
    f->state = FLIGHT_READING;
    f->keeping.answered = moment_now();
    f->reply = *reply;
    blob_ref(reply->owner);
    randombytes_buf(&f->response.id, sizeof f->response.id);
    f->response.id += f->response.id == 0;
    f->response.timestamp_ms = f->keeping.answered.wall_ms;
    f->response.execution_time_ms = f->keeping.answered.boot_ms - f->keeping.asked.boot_ms;
    work_run(reply->text.n, read_reply, on_read, f);
}

/* Giving up */

static void cancel(struct flight *f)
{
    upstream_cancel(f->upstream);
    if (!f->is_ours)
        keep_invalidate(f->core, f->policy);
    flight_free(f);
}

/* A late answer can still be stored, and a late write still has to end what was read meanwhile. */
static bool linger(struct flight *f)
{
    bool is_wanted = f->keeping.by_key || f->policy->rule.invalidates.count > 0;
    if (!is_wanted || !upstream_let_linger(f->upstream))
        return false;
    f->state = FLIGHT_OVERDUE;
    timer_start(f->timer, LINGER_MS);
    return true;
}

static void time_out(struct flight *f)
{
    char *why = xformat("the upstream did not answer within the timeout of %" PRIu64 " ms",
                        f->policy->rule.timeout_ms);
    f->policy->stats->upstream_timeouts += !f->is_ours;
    if (!f->is_ours)
        keep_invalidate(f->core, f->policy);
    fail_waiters(f, 504, span_of(why), SPAN_NONE);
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
    case FLIGHT_READING:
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
    if (f->state != FLIGHT_ASKING || f->is_joinable)
        return;
    f->keeping.by_key = false;
    if (f->core->settings->config->upstream.forward_cancel || !linger(f))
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

static bool on_server_request(void *context, uint64_t ask, struct span method, struct span params)
{
    struct flight *f = context;
    make_personal(f);
    return f->leader != NULL && f->leader->listener != NULL &&
           f->leader->listener->on_server_request(f->leader->context, ask, method, params);
}

static void ask_upstream(struct flight *f, const struct call *call)
{
    static const struct upstream_listener listener = {on_notification, on_server_request};
    const struct endpoint *endpoint = registry_find(&f->core->registry, call->name);
    struct buf params = {0};
    if (call->params.n == 0) {
        buf_add_string(&params, "{\"name\":");
        js_quote(&params, call->name);
        js_add_member(&params, "arguments", call->arguments.n > 0 ? call->arguments : SPAN("{}"));
        buf_add_char(&params, '}');
    }
    struct upstream_request request = {
        .caller = &call->caller,
        .method = SPAN("tools/call"),
        .params = call->params.n > 0 ? call->params : buf_span(&params),
        .input_schema = endpoint != NULL ? endpoint->input_schema : SPAN_NONE,
        .urgent = call->is_ours,
    };
    if (!f->is_ours) {
        f->policy->stats->upstream_calls++;
        keep_invalidate(f->core, f->policy);
    }
    f->upstream = upstream_call(f->core->upstream, &request, &listener, on_reply, f);
    buf_free(&params);
}

/* With `name`, the answer may be stored under it, and in the endpoint's own view. */
static struct flight *flight_new(const struct call *call, const struct entry_name *name)
{
    struct core *core = call->core;
    struct flight *f = xcalloc(1, sizeof *f);
    f->core = core;
    f->policy = policy_ref(call->policy);
    f->is_ours = call->is_ours;
    TAILQ_INIT(&f->waiters);
    core->flights.count++;

    f->keeping = (struct keeping){.by_key = name != NULL, .asked = moment_now()};
    if (name != NULL)
        f->keeping.name = *name;
    f->is_joinable = name != NULL && f->policy->rule.ttl_ms > 0;
    if (f->is_joinable)
        table_add(&core->flights.joinable, &f->node, entry_name_span(&f->keeping.name));

    f->cursor_key = core_signing_key(core, "cursor", call->caller.headers);
    f->how = (struct view_request){
        .endpoint = span_of(f->policy->name),
        .view = name != NULL ? deliver_default_shape(f->policy) : deliver_shape(call),
        .counter = &f->policy->settings->counter,
        .cursor_key = &f->cursor_key,
        .keeps_answer = true,
    };
    f->timer = timer_new(on_timer, f);
    timer_start(f->timer,
                call->deadline_ms > loop_now_ms() ? call->deadline_ms - loop_now_ms() : 0);
    return f;
}

static void lead(struct flight *f, struct call *call)
{
    join(f, call);
    f->leader = call;
    if (call->given != NULL)
        on_reply(f, call->given);
    else
        ask_upstream(f, call);
}

static struct flight *find(struct core *core, const struct entry_name *name)
{
    struct table_node *node = table_find(&core->flights.joinable, entry_name_span(name));
    return node != NULL ? CONTAINER_OF(node, struct flight, node) : NULL;
}

void flight_alone(struct call *call)
{
    lead(flight_new(call, NULL), call);
}

void flight_share(struct call *call, struct generations generations)
{
    struct entry_name name = {call->key, generations};
    struct flight *f = find(call->core, &name);
    if (f != NULL && f->state != FLIGHT_STORING) {
        call->outcome = OUTCOME_JOINED;
        join(f, call);
        return;
    }
    if (f != NULL)
        unpublish(f);
    call->outcome = call->policy->rule.ttl_ms > 0 ? OUTCOME_MISS : OUTCOME_BYPASS;
    lead(flight_new(call, &name), call);
}

void flight_refresh(const struct call *call, struct generations generations)
{
    struct entry_name name = {call->key, generations};
    if (find(call->core, &name) == NULL)
        ask_upstream(flight_new(call, &name), call);
}

bool flight_join_landed(struct call *call, struct generations generations)
{
    struct flight *f = find(call->core, &(struct entry_name){call->key, generations});
    if (f == NULL || f->state != FLIGHT_STORING ||
        moment_age_ms(f->keeping.answered, moment_now()) >=
            policy_lifetimes(call->policy, f->response.answer.code).ttl_ms)
        return false;
    call->outcome = OUTCOME_HIT;
    if (needs_store(f, call))
        join(f, call);
    else
        answer(f, call, false);
    return true;
}
