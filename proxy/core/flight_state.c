#include "proxy/core/flight_state.h"

#include "proxy/core/invalidation.h"
#include "proxy/loop/timer.h"

void flight_unpublish(struct flight *f)
{
    if (f->is_joinable)
        table_remove(&f->flights->joinable, &f->node);
    f->is_joinable = false;
}

void flight_free(struct flight *f)
{
    flight_unpublish(f);
    if (f->upstream != NULL && !f->is_ours && rule_invalidates(&f->policy->rule)) /* unanswered */
        running_writes_add_cancelled(&f->flights->running_writes, f->policy);
    f->flights->tool_lists -= f->is_tool_list;
    timer_free(f->timer);
    lease_free(f->write.lease);
    blob_unref(f->write.imported);
    if (f->refresh != NULL)
        buf_free(&f->refresh->bytes);
    free(f->refresh);
    blob_unref(f->reply.owner);
    cached_response_free(&f->response);
    policy_unref(f->policy);
    free(f);
}

void flight_add_waiter(struct flight *f, struct call *call)
{
    call->state = CALL_IN_FLIGHT;
    call->flight = f;
    TAILQ_INSERT_TAIL(&f->waiters, call, link);
    f->waiter_count++;
}

struct call *flight_remove_waiter(struct flight *f, struct call *call)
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

void flight_make_private(struct flight *f)
{
    flight_unpublish(f);
    cache_write_withhold(&f->write);
    if (f->write.by_key)
        f->write.not_stored = "private";
    f->write.by_key = f->write.as_fallback = false;
    for (struct call *call = TAILQ_FIRST(&f->waiters), *next; call != NULL; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call != f->leader) {
            call->outcome = OUTCOME_MISS;
            f->ask_alone(f->flights, flight_remove_waiter(f, call));
        }
    }
}

void flight_invalidate(const struct flight *f)
{
    if (!f->is_ours)
        invalidate_for(f->flights->cache, f->flights->registry, f->policy);
}

void flight_await_invalidation(const struct flight *f, struct call *call)
{
    if (!f->is_ours && rule_invalidates(&f->policy->rule) && call->commit_wait == NULL)
        invalidation_await(f->flights->cache, call);
}

void flight_follow_task(struct flight *f, const struct upstream_reply *reply)
{
    struct running_writes *writes = &f->flights->running_writes;
    if (!f->is_ours && rule_invalidates(&f->policy->rule) && reply->kind == REPLY_RESULT)
        running_writes_add_task(writes, f->policy, reply->text);
    struct policy *ended =
        f->leader != NULL ? running_writes_follow(writes, f->leader, reply) : NULL;
    if (ended == NULL)
        return;
    invalidate_for(f->flights->cache, f->flights->registry, ended);
    invalidation_await(f->flights->cache, f->leader);
    policy_unref(ended);
}

void flights_subscribe(struct flights *flights, const struct call *call)
{
    if (span_is(call->method, "resources/read"))
        upstream_watch_resource(flights->upstream, &call->caller, js_get(call->params, "uri"));
}
