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

void recipient_notify_change(const struct recipient *to, struct span method, struct span params)
{
    struct buf own = {0};
    if (js_get(js_get(params, "_meta"), META_SUBSCRIPTION).n > 0)
        rpc_set_meta(&own, params, META_SUBSCRIPTION, SPAN_NONE);
    if (to->listener != NULL)
        to->listener->on_notification(to->context, method, own.n > 0 ? buf_span(&own) : params);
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
