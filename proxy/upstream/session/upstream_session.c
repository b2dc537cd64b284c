#include "proxy/upstream/session/upstream_session.h"

bool recipient_notify(const struct recipient *call, const struct upstream_session *session,
                      struct span method, struct span params)
{
    const struct recipient *to = session_is_listening(session) ? &session->recipient : NULL;
    if (call != NULL && call->listener != NULL && !call->has_left)
        to = call;
    if (to != NULL)
        to->listener->on_notification(to->context, method, params);
    return to != NULL;
}

void recipient_notify_change(const struct recipient *to, struct span method, struct span params,
                             bool to_subscription)
{
    if (to->listener == NULL)
        return;
    struct span meta = js_get(params, "_meta");
    if (!to_subscription && js_get(meta, META_SUBSCRIPTION).n == 0) {
        to->listener->on_notification(to->context, method, params);
        return;
    }
    struct buf own = {0};
    buf_add_char(&own, '{');
    js_add_members(&own, params, (const char *const[]){"_meta", NULL});
    js_add_member(&own, "_meta", SPAN("{"));
    js_add_members(&own, meta, (const char *const[]){META_SUBSCRIPTION, NULL});
    js_add_member(&own, META_SUBSCRIPTION, to_subscription ? SPAN("0") : SPAN_NONE);
    buf_add_string(&own, "}}");
    to->listener->on_notification(to->context, method, buf_span(&own));
    buf_free(&own);
}

struct backend *session_backend(struct upstream_session *session)
{
    if (session->backend == NULL) {
        session->backend =
            backend_for_session(session->backends, &session->caller, session->version);
        if (session->backend->kind == BACKEND_SESSION)
            session->backend->owner = session;
        subscriber_join(&session->subscriber, &session->backend->subs);
    }
    return session->backend;
}

struct backend *caller_backend(struct backends *backends, const struct caller *caller)
{
    return caller->session != NULL ? backend_ref(session_backend(caller->session))
                                   : backend_shared(backends, caller);
}

void upstream_session_unref(struct upstream_session *session)
{
    if (session == NULL || --session->references > 0)
        return;
    if (session->backend != NULL) {
        task_table_end_session(&session->backends->tasks, session);
        backend_unref(session->backend);
    }
    buf_free(&session->bytes);
    free(session);
}
