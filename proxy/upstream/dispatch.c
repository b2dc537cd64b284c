#include "proxy/upstream/dispatch.h"

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/input_suspend.h"
#include "proxy/upstream/server_request.h"
#include "proxy/upstream/state.h"
#include "proxy/upstream/upstream_call.h"
#include "proxy/upstream/upstream_session.h"

void route_note_client(struct route *route, uint64_t client)
{
    if (route->first_client == 0)
        route->first_client = client;
    route->had_several |= route->first_client != client;
}

static struct upstream_session *only_session(const struct route *route)
{
    if (route->is_private || route->had_several)
        return route->owner;
    struct subscriber *subscriber = LIST_FIRST(&route->feed.subscribers);
    if (subscriber == NULL || !subscriber->is_session)
        return NULL;
    return CONTAINER_OF(subscriber, struct upstream_session, subscriber);
}

/* Any call that may be running can be the cause, also one that nobody waits for. Polls and lists
 * are not suspected, or they would make every message ambiguous. */
static struct addressee infer_addressee(struct route *route)
{
    struct upstream_call *call, *suspect = NULL;
    TAILQ_FOREACH (call, &route->calls, place) {
        if (!call_may_run(call) || call->urgent)
            continue;
        if (suspect != NULL && suspect->client != call->client)
            return (struct addressee){.is_ambiguous = true};
        if (suspect == NULL || (call->listener != NULL && !call->lingers))
            suspect = call;
    }
    if (suspect == NULL)
        return (struct addressee){.session = only_session(route)};
    return (struct addressee){suspect, suspect->caller.session};
}

static struct addressee addressee_of(struct route *route, const struct errand *origin)
{
    if (origin != NULL && origin->call != NULL)
        return (struct addressee){origin->call, origin->call->caller.session};
    if (origin != NULL && session_is_listening(route->owner))
        return (struct addressee){.session = route->owner};
    return infer_addressee(route);
}

/* Requests */

static void mark_involved(struct route *route, const struct errand *origin)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &route->calls, place)
        if (origin != NULL && origin->call != NULL ? call == origin->call : call_may_run(call))
            call->asked = true;
}

static void dispatch_request(struct route *route, const struct errand *origin,
                             const struct rpc_message *request)
{
    mark_involved(route, origin);
    struct addressee to = addressee_of(route, origin);
    if (js_is(request->method, "roots/list"))
        route->lacks_roots = to.call == NULL && !session_is_listening(to.session);
    struct ask *ask = ask_new(route, request->id, to.call, to.session);
    if (to.is_ambiguous)
        ask_refuse(ask, RPC_INTERNAL_ERROR,
                   "calls of several clients are running, so the proxy cannot tell whom to ask");
    else if (to.call != NULL && to.call->caller.era == ERA_MODERN)
        park_ask(ask, request);
    else
        ask_client(ask, request->method, request->params);
}

/* Notifications */

bool tell(struct addressee to, struct span method, struct span params)
{
    if (to.call != NULL && to.call->listener != NULL && !to.call->lingers)
        to.call->listener->on_notification(to.call->context, method, params);
    else if (session_is_listening(to.session))
        to.session->listener->on_notification(to.session->context, method, params);
    else
        return false;
    return true;
}

void tell_change(const struct upstream_listener *listener, void *context, struct span method,
                 struct span params, bool to_subscription)
{
    if (listener == NULL)
        return;
    struct span meta = js_get(params, "_meta");
    if (!to_subscription && js_get(meta, META_SUBSCRIPTION).n == 0) {
        listener->on_notification(context, method, params);
        return;
    }
    struct buf own = {0};
    buf_add_char(&own, '{');
    js_add_members(&own, params, (const char *const[]){"_meta", NULL});
    js_add_member(&own, "_meta", SPAN("{"));
    js_add_members(&own, meta, (const char *const[]){META_SUBSCRIPTION, NULL});
    js_add_member(&own, META_SUBSCRIPTION, to_subscription ? SPAN("0") : SPAN_NONE);
    buf_add_string(&own, "}}");
    listener->on_notification(context, method, buf_span(&own));
    buf_free(&own);
}

/* A legacy client hears everything until it sets a level; a modern one nothing unless it does. */
static int threshold_of(struct addressee to)
{
    if (to.session != NULL)
        return to.session->severity != SEVERITY_NONE ? to.session->severity : SEVERITY_ALL;
    bool is_modern = to.call != NULL && to.call->caller.era == ERA_MODERN;
    return is_modern ? severity_of(to.call->caller.log_level) : SEVERITY_ALL;
}

static void dispatch_log(struct route *route, struct addressee to, const struct rpc_message *log)
{
    int threshold = threshold_of(to);
    if (threshold == SEVERITY_NONE || severity_of(js_get(log->params, "level")) < threshold)
        return;
    if (!tell(to, log->method, log->params))
        throttle_log(&route->upstream->site.diagnostics, log->params, log->params.n);
}

/* A client without a stream of its own still hears of a change on the call that made it. */
static void dispatch_change(struct route *route, const struct errand *origin,
                            const struct rpc_message *change)
{
    const struct upstream_hooks *hooks = &route->upstream->hooks;
    struct upstream_call *call = origin != NULL ? origin->call : NULL;
    hooks->on_change(hooks->context, change->method);
    if (call != NULL && route->is_private && !session_is_listening(route->owner))
        tell_change(call->listener, call->context, change->method, change->params, false);
    feed_broadcast(&route->feed, change->method, change->params);
}

/* These speak of one client's work, so they are dropped if it is not known whose. */
static bool is_personal(struct span method)
{
    return span_starts(method, "\"notifications/tasks") ||
           span_starts(method, "\"notifications/elicitation/");
}

static void dispatch_other(struct route *route, struct addressee to,
                           const struct rpc_message *message)
{
    if (to.call != NULL || to.session != NULL)
        tell(to, message->method, message->params);
    else if (!to.is_ambiguous && !is_personal(message->method))
        feed_broadcast(&route->feed, message->method, message->params);
}

static void dispatch_progress(const struct errand *origin, const struct rpc_message *progress)
{
    const struct upstream_call *call = origin != NULL ? origin->call : NULL;
    if (call != NULL && call->listener != NULL &&
        js_get(js_get(call->params, "_meta"), "progressToken").n > 0)
        call->listener->on_notification(call->context, progress->method, progress->params);
}

void dispatch(struct route *route, struct errand *origin, const struct rpc_message *message)
{
    if (feed_observe(&route->feed, origin, message))
        return;
    if (message->kind == RPC_REQUEST)
        dispatch_request(route, origin, message);
    else if (js_is(message->method, "notifications/progress"))
        dispatch_progress(origin, message);
    else if (js_is(message->method, "notifications/cancelled"))
        ask_withdraw(route, js_get(message->params, "requestId"));
    else if (is_change(message->method))
        dispatch_change(route, origin, message);
    else if (js_is(message->method, "notifications/message"))
        dispatch_log(route, addressee_of(route, origin), message);
    else
        dispatch_other(route, addressee_of(route, origin), message);
}
