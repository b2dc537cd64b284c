#include "proxy/core/flight_reply.h"

#include <sys/param.h>

#include "base/memory.h"
#include "proxy/core/entry/entry_build.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

/* How long waiters wait for the store, whose lock another process may hold for any time. */
enum { STORE_WAIT_MS = 2000, METHOD_STORE_WAIT_MS = 250 };

enum { HEALTH_WAIT_MS = 5000 };

/* Statistics */

/* Other codes, such as 400 and 404, are what a working tool says to some arguments. */
static bool shows_failing_tool(int code)
{
    return code_is_upstream_failure(code) || code == 401 || code == 403;
}

void flight_count_failure(struct flight *f, int code, struct span message)
{
    struct stats *stats = f->policy->stats;
    if (!f->is_ours && !f->has_failed) {
        stats->upstream_failures++;
        stats->is_failing = shows_failing_tool(code);
        stats_note_failure(stats, code, message);
    }
    f->has_failed = true;
}

static void count_reply(struct flight *f, enum upstream_health health)
{
    struct stats *stats = f->policy->stats;
    const struct answer *answer = &f->response.answer;
    bool was_late = f->has_failed;
    if (answer->code != 0) {
        struct buf scratch = {0};
        flight_count_failure(f, answer->code,
                             js_text(js_get(answer->payload, "message"), &scratch));
        buf_free(&scratch);
    }
    if (f->is_ours || shows_failing_tool(answer->code))
        return;
    if (f->verdict.kind == VERDICT_SUSPECT && health != HEALTH_UNCONFIRMED) {
        stats->is_failing = true;
        stats_note_failure(stats, answer->code, span_of(f->verdict.reason));
        return;
    }
    stats->answers++;
    stats->answer_ms += f->response.execution_time_ms;
    if (!was_late)
        stats->is_failing = false;
}

/* Answering the waiters */

void flight_fail(struct flight *f, struct call *call, const struct upstream_reply *failure)
{
    if (f->write.by_key)
        call->served.not_stored = "failure";
    if (!code_is_upstream_failure(failure->status) ||
        !lookup_deliver_stale(f->flights->cache, call))
        deliver_upstream_failure(call, failure);
}

static struct view_options view_for(const struct flight *f, const struct call *call)
{
    struct view_options view = deliver_view(call);
    view.suspect = f->is_ours ? NULL : f->verdict.reason;
    return view;
}

/* The Mcp-Param headers come from the tool's schema, which must have changed. The tool has not run.
 */
static bool needs_new_list(const struct flight *f, const struct call *call)
{
    return f->reply.kind == REPLY_ERROR && call_is_tool(call) && !call->has_retried &&
           rpc_error_code(f->reply.text) == RPC_HEADER_MISMATCH;
}

static void answer(struct flight *f, struct call *call, bool is_stored)
{
    int code = f->response.answer.code;
    if (needs_new_list(f, call)) {
        f->flights->retry_with_new_list(call);
        return;
    }
    uint64_t age_ms = 0;
    call->served.is_shared = f->write.imported != NULL;
    if (call->served.is_shared) {
        call->outcome = OUTCOME_HIT;
        age_ms = moment_age_ms(f->write.answered, moment_now());
    } else {
        call->served.not_stored = f->write.not_stored;
    }
    if (f->verdict.kind != VERDICT_GOOD && lookup_deliver_stale(f->flights->cache, call))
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
                                   .view = view_for(f, call),
                                   .store = is_stored ? f->flights->cache->store : NULL,
                                   .age_ms = age_ms,
                                   .ttl_ms = (int64_t)(ttl_ms - MIN(age_ms, ttl_ms))});
    }
}

static void answer_all(struct flight *f, bool is_stored)
{
    flight_unpublish(f);
    for (struct call *call; (call = flight_next_waiter(f)) != NULL; call_notify(call))
        answer(f, call, is_stored);
}

/* Whether the caller has to wait for the write: because its view may be cut or selected, and a
 * cursor is only given for what has been stored, or so that a fallback exists once a client has
 * seen a list. */
static bool needs_store(const struct flight *f, const struct call *call)
{
    if (!call_is_tool(call))
        return f->write.as_fallback;
    struct view_options view = view_for(f, call);
    if (call->cache_use == CACHE_NO_STORE)
        return false;
    enum selector_kind selects = deliver_selector(call, &f->response).kind;
    if (!f->is_unfinished && (selects == SELECT_QUERY || selects == SELECT_STANDING))
        return true;
    if (!call_wants_envelope(call) && (f->response.untouched || f->reply.owner != NULL))
        return f->reply.owner == NULL && deliver_may_cut_untouched(call, &f->response, view);
    return !f->is_unfinished && view.max_tokens > 0 &&
           (f->response.truncated || !cached_response_has_view(&f->response, view));
}

void flight_answer_or_wait(struct flight *f, struct call *call)
{
    if (needs_store(f, call))
        flight_add_waiter(f, call);
    else
        answer(f, call, false);
}

static void fail_all(struct flight *f, const struct upstream_reply *failure)
{
    flight_unpublish(f);
    flight_count_failure(f, failure->status, failure->text);
    for (struct call *call; (call = flight_next_waiter(f)) != NULL; call_notify(call))
        flight_fail(f, call, failure);
    flight_free(f);
}

/* From the reply to the store */

/* The reply is charged already. `copies` is how many times its size must be free beside it. */
static bool has_room(const struct flight *f, const struct upstream_reply *reply, size_t copies)
{
    return f->is_ours || reply->text.n < MEMORY_SMALL ||
           memory_has_room_beside(blob_span(reply->owner).n, copies * reply->text.n);
}

static void drop_reply(struct flight *f)
{
    struct upstream_reply failure = deliver_dropped(f->policy);
    fail_all(f, &failure);
}

static void on_written(void *context)
{
    struct flight *f = context;
    if (--f->writes_left > 0)
        return;
    answer_all(f, f->is_stored);
    flight_free(f);
}

static void on_stored(void *context, bool is_stored)
{
    ((struct flight *)context)->is_stored = is_stored;
    on_written(context);
}

/* Runs on the worker pool if the reply is large. */
static void build_response(void *context)
{
    struct flight *f = context;
    /* A response takes about twice the reply's size, and frees the reply. */
    f->is_dropped = !has_room(f, &f->reply, 1);
    if (f->is_dropped)
        return;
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
    return reply->kind == REPLY_ERROR && rpc_error_code(reply->text) == RPC_MISSING_CAPABILITY;
}

/* If so, the call may have left the queue with the next OAuth account's token. */
static bool has_account_changed(const struct flight *f)
{
    return !span_equal(config_identity(f->policy->settings->config),
                       config_identity(f->flights->registry->settings->config));
}

/* Why the answer must not be stored whatever the store holds, or NULL. */
static const char *refusal_of(const struct flight *f)
{
    if (f->reply.owner != NULL || f->verdict.kind == VERDICT_FAILED)
        return "failure";
    if (f->verdict.kind == VERDICT_SUSPECT)
        return f->response.no_cache ? "no-cache" : "suspect";
    if (!f->write.as_fallback &&
        running_writes_affect(&f->flights->running_writes, f->policy->name))
        return "invalidated";
    return f->reply.may_have_asked || has_account_changed(f) ? "private" : NULL;
}

static void conclude(struct flight *f, enum upstream_health health)
{
    struct store *store = f->flights->cache->store;
    f->verdict = verdict_of(&f->response, health);
    if (f->write.imported == NULL)
        count_reply(f, health);
    const char *refusal = refusal_of(f);
    if (refusal != NULL && f->write.by_key)
        f->write.not_stored = refusal;
    if (refusal != NULL)
        f->write.by_key = f->write.as_fallback = false;
    if (refusal != NULL || f->response.no_store)
        cache_write_withhold(&f->write);
    cache_write_decide(&f->write, store, f->policy, &f->response);
    if (!f->write.by_key)
        flight_unpublish(f);

    if (f->write.by_key && f->leader != NULL)
        flights_subscribe(f->flights, f->leader);

    f->state = FLIGHT_STORING;
    struct call *call;
    for (size_t left = f->waiter_count; left > 0 && (call = flight_next_waiter(f)) != NULL;
         left--) {
        flight_answer_or_wait(f, call);
        call_notify(call);
    }
    if (!f->write.by_key && !f->write.as_fallback && f->waiter_count == 0) {
        flight_free(f);
        return;
    }
    timer_start(f->timer, f->policy->method == NULL ? STORE_WAIT_MS : METHOD_STORE_WAIT_MS);
    f->writes_left = 1 + cache_write_share(&f->write, f->policy, &f->response, on_written, f);
    cache_write_start(&f->write, store, f->policy, &f->response, on_stored, f);
}

static void on_confirmed(struct health_wait *wait, bool is_healthy)
{
    conclude(CONTAINER_OF(wait, struct flight, health_wait),
             is_healthy ? HEALTH_GOOD : HEALTH_FAILED);
}

static void check_health(struct flight *f)
{
    struct health_check *check = &f->flights->health;
    const struct rule *rule = &f->policy->rule;
    bool is_cached = rule->ttl_ms > 0 || rule->not_found_ttl_ms > 0;
    if (!check->is_active || f->is_ours || f->policy->method != NULL || f->reply.owner != NULL) {
        conclude(f, HEALTH_GOOD);
    } else if (check->failures != f->health_failures) {
        conclude(f, HEALTH_FAILED);
    } else if (!is_cached || code_is_upstream_failure(f->response.answer.code)) {
        conclude(f, check->is_failing ? HEALTH_FAILED : HEALTH_GOOD);
    } else {
        f->state = FLIGHT_CONFIRMING;
        f->health_wait.done = on_confirmed;
        timer_start(f->timer, HEALTH_WAIT_MS);
        health_check_wait(check, &f->health_wait);
    }
}

static void on_built(void *context)
{
    struct flight *f = context;
    if (f->is_dropped) {
        drop_reply(f);
        return;
    }
    if (f->is_unfinished || f->reply.asked || lacks_capability(&f->reply) ||
        (f->may_have_roots && f->roots_changes != upstream_roots_changes(f->flights->upstream)))
        flight_make_private(f);
    check_health(f);
}

void flight_on_reply(void *context, const struct upstream_reply *reply)
{
    struct flight *f = context;
    f->state = FLIGHT_BUILDING;
    f->upstream = NULL;
    timer_stop(f->timer);
    flight_invalidate(f);
    flight_follow_task(f, reply);
    struct call *call;
    TAILQ_FOREACH (call, &f->waiters, link)
        flight_await_invalidation(f, call);
    if (reply->kind == REPLY_FAILURE) {
        fail_all(f, reply);
        return;
    }
    if (!has_room(f, reply, 2)) { /* so that replies that wait for the pool leave room to build */
        drop_reply(f);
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

void flight_on_shared_answer(struct flight *f)
{
    timer_stop(f->timer);
    conclude(f, HEALTH_GOOD); /* the proxy that fetched it has checked that */
}

void flight_stop_waiting(struct flight *f)
{
    if (f->state == FLIGHT_CONFIRMING) {
        health_check_cancel(&f->flights->health, &f->health_wait);
        conclude(f, HEALTH_UNCONFIRMED);
    } else {
        answer_all(f, f->is_stored);
    }
}
