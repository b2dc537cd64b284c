#include "proxy/upstream/events/upstream_events.h"

#include "proxy/upstream/call/features.h"
#include "proxy/upstream/session/capabilities.h"

/* Who a message is for. Either may be NULL. */
struct addressee {
    struct upstream_call *call;
    struct upstream_session *session;
    bool is_ambiguous;
};

static struct recipient *call_of(struct addressee to)
{
    return to.call != NULL ? &to.call->recipient : NULL;
}

static struct upstream_session *only_session(const struct backend *backend)
{
    if (backend->kind == BACKEND_SESSION || backend->had_several)
        return backend->owner;
    struct subscriber *subscriber = LIST_FIRST(&backend->subs.subscribers);
    if (subscriber == NULL || !subscriber->is_session)
        return NULL;
    return CONTAINER_OF(subscriber, struct upstream_session, subscriber);
}

/* Any call that may be running can be the cause, also one that nobody waits for. Polls and lists
 * are not suspected, or they would make every message ambiguous. */
static struct addressee infer_addressee(struct backend *backend, bool is_about_new_task)
{
    struct upstream_call *call, *suspect = NULL;
    TAILQ_FOREACH (call, &backend->calls, backend_entry) {
        if (!call_may_run(call) || call->urgent ||
            (is_about_new_task && js_get(call->params, "task").n == 0))
            continue;
        if (suspect != NULL && suspect->client != call->client)
            return (struct addressee){.is_ambiguous = true};
        if (suspect == NULL || (call->recipient.listener != NULL && !call->recipient.has_left))
            suspect = call;
    }
    if (suspect == NULL)
        return (struct addressee){.session = only_session(backend_primary(backend))};
    return (struct addressee){suspect, suspect->caller.session};
}

/* A client that waits in tasks/result hears of its task there, since it may have no other stream.
 */
static struct addressee addressee_of_task(struct backend *backend, const struct task_record *task)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (call_may_run(call) && !call->recipient.has_left &&
            span_is(call->method, "tasks/result") &&
            backend_find_task(backend, js_get(call->params, "taskId")) == task)
            return (struct addressee){call, call->caller.session};
    return (struct addressee){.session = task->session, .is_ambiguous = task->session == NULL};
}

static struct span task_id_in(const struct rpc_message *message)
{
    if (js_is(message->method, "notifications/tasks/status"))
        return js_get(message->params, "taskId");
    struct span meta = js_get(message->params, "_meta");
    return js_get(js_get(meta, "io.modelcontextprotocol/related-task"), "taskId");
}

static struct addressee addressee_of(struct backend *backend, const struct pending_request *origin,
                                     const struct rpc_message *message)
{
    struct span task_id = task_id_in(message);
    const struct task_record *task = backend_find_task(backend, task_id);
    if (task != NULL &&
        (origin == NULL || origin->call == NULL || origin->call->caller.session != task->session))
        return addressee_of_task(backend, task);
    if (origin != NULL && origin->call != NULL)
        return (struct addressee){origin->call, origin->call->caller.session};
    if (origin != NULL && session_is_listening(backend_primary(backend)->owner))
        return (struct addressee){.session = backend_primary(backend)->owner};
    /* A server may speak of a task before it has answered the call that starts it. */
    return infer_addressee(backend, task_id.n > 0 && !backend_has_one_client(backend));
}

/* Requests */

static bool is_involved(const struct upstream_call *call, const struct pending_request *origin)
{
    return origin != NULL && origin->call != NULL ? call == origin->call : call_may_run(call);
}

/* A refusal gives the upstream no client's input. So if it is not known which call asked, each may
 * still be shared by those who wait for it. */
static void mark_involved(struct backend *backend, const struct pending_request *origin,
                          bool is_refused)
{
    size_t count = 0;
    struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        count += is_involved(call, origin);
    TAILQ_FOREACH (call, &backend->calls, backend_entry)
        if (is_involved(call, origin))
            *(is_refused && count > 1 ? &call->reply.may_have_asked : &call->reply.asked) = true;
}

static bool can_answer(struct addressee to, const struct rpc_message *request)
{
    const struct caller *caller = to.session != NULL ? &to.session->caller
                                  : to.call != NULL  ? &to.call->caller
                                                     : NULL;
    return caller != NULL &&
           capabilities_cover(caller->capabilities, request->method, request->params);
}

static void note_roots_request(struct backend *backend, struct addressee to,
                               const struct rpc_message *request)
{
    backend_primary(backend)->lacks_roots = to.call == NULL && !session_is_listening(to.session);
    roots_unsettle(&backend->roots, true);
    backend->set->uses_roots = true;
    backend->set->roots_changes++;
    /* A stateless client's roots hold for one call, but the server will remember them. */
    if (to.call != NULL && to.call->caller.era == ERA_MODERN && can_answer(to, request) &&
        !upstream_is_child(backend->set->upstream))
        backend_retire(backend);
}

static void dispatch_request(struct backend *backend, const struct pending_request *origin,
                             const struct rpc_message *message)
{
    struct addressee to = addressee_of(backend, origin, message);
    mark_involved(backend, origin, !can_answer(to, message));
    struct server_request *request =
        server_request_new(backend, message->id, call_of(to), to.session);
    if (js_is(message->method, "roots/list")) {
        request->is_for_roots = true;
        note_roots_request(backend, to, message);
    }
    if (to.is_ambiguous)
        server_request_refuse(
            request, RPC_INTERNAL_ERROR,
            "calls of several clients are running, so the proxy cannot tell whom to ask");
    else if (to.call != NULL && to.call->caller.era == ERA_MODERN)
        input_suspend_add(to.call, request, message);
    else if (to.call != NULL && to.call->state == CALL_CANCELLED)
        server_request_refuse(request, RPC_INTERNAL_ERROR, "the client has given up the call");
    else
        server_request_forward(request, message->method, message->params);
}

/* Notifications */

/* A legacy client hears everything until it sets a level; a modern one nothing unless it does. */
static int threshold_of(struct addressee to)
{
    if (to.session != NULL)
        return to.session->severity != SEVERITY_NONE ? to.session->severity : SEVERITY_ALL;
    bool is_modern = to.call != NULL && to.call->caller.era == ERA_MODERN;
    return is_modern ? severity_of(to.call->caller.log_level) : SEVERITY_ALL;
}

static void dispatch_log(struct backend *backend, struct addressee to,
                         const struct rpc_message *log)
{
    int threshold = threshold_of(to);
    if (threshold == SEVERITY_NONE || severity_of(js_get(log->params, "level")) < threshold)
        return;
    if (!recipient_notify(call_of(to), to.session, log->method, log->params))
        transport_log_line(backend->conn->rpc.transport, &backend->set->upstream->diagnostics,
                           log->params, log->params.n);
}

/* A client without a stream of its own still hears of a change on the call that made it. */
static void dispatch_change(struct backend *backend, const struct pending_request *origin,
                            const struct rpc_message *change)
{
    const struct upstream_hooks *hooks = &backend->set->upstream->hooks;
    struct upstream_call *call = origin != NULL ? origin->call : NULL;
    hooks->on_change(hooks->context, change->method);
    if (call != NULL && backend->kind == BACKEND_SESSION &&
        !session_is_listening(backend_primary(backend)->owner))
        recipient_notify_change(&call->recipient, change->method, change->params);
    subscriptions_broadcast(&backend_primary(backend)->subs, change->method, change->params);
}

/* These speak of one client's work, so they are dropped if it is not known whose. */
static bool is_personal(struct span method)
{
    return span_starts(method, "\"notifications/tasks") ||
           span_starts(method, "\"notifications/elicitation/");
}

static void dispatch_other(struct backend *backend, struct addressee to,
                           const struct rpc_message *message)
{
    if (to.call != NULL || to.session != NULL)
        recipient_notify(call_of(to), to.session, message->method, message->params);
    else if (!to.is_ambiguous && !is_personal(message->method))
        subscriptions_broadcast(&backend_primary(backend)->subs, message->method, message->params);
}

/* Nobody further on still knows the client's token, so it is put in here. */
static void dispatch_task_progress(struct backend *backend, const struct rpc_message *progress)
{
    const struct task_record *task =
        task_by_token(&backend->set->tasks, backend->conn->number,
                      issued_id(js_get(progress->params, "progressToken")));
    if (task == NULL || task->progress_token.n == 0)
        return;
    struct buf params = {0};
    rpc_set_member(&params, progress->params, "progressToken", task->progress_token);
    struct addressee to = {.session = task->session};
    if (!session_is_listening(task->session))
        to = addressee_of_task(backend, task);
    if (to.session == task->session)
        recipient_notify(call_of(to), to.session, progress->method, buf_span(&params));
    buf_free(&params);
}

static void dispatch_progress(const struct pending_request *origin,
                              const struct rpc_message *progress)
{
    const struct upstream_call *call = origin->call;
    if (call != NULL && call->recipient.listener != NULL &&
        js_get(js_get(call->params, "_meta"), "progressToken").n > 0)
        call->recipient.listener->on_notification(call->recipient.context, progress->method,
                                                  progress->params);
}

void dispatch(void *context, struct pending_request *origin, const struct rpc_message *message)
{
    struct backend *backend = context;
    if (subscriptions_observe(&backend->subs, origin, message))
        return;
    if (message->kind == RPC_REQUEST)
        dispatch_request(backend, origin, message);
    else if (js_is(message->method, "notifications/progress") && origin == NULL)
        dispatch_task_progress(backend, message);
    else if (js_is(message->method, "notifications/progress"))
        dispatch_progress(origin, message);
    else if (js_is(message->method, "notifications/cancelled"))
        server_request_withdraw(backend, js_get(message->params, "requestId"));
    else if (is_change(message->method))
        dispatch_change(backend, origin, message);
    else if (js_is(message->method, "notifications/message"))
        dispatch_log(backend, addressee_of(backend, origin, message), message);
    else
        dispatch_other(backend, addressee_of(backend, origin, message), message);
}
