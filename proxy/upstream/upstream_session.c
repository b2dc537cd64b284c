#include "proxy/upstream/upstream_session.h"

bool recipient_notify(const struct recipient *call, const struct upstream_session *session,
                      struct span method, struct span params)
{
    const struct recipient *to = session_is_listening(session) ? &session->recipient : NULL;
    if (call != NULL && call->listener != NULL && call->state == RECIPIENT_WAITING)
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

struct binding *session_binding(struct upstream_session *session)
{
    if (session->binding == NULL) {
        session->binding =
            binding_for_session(session->bindings, &session->caller, session->version);
        if (session->binding->is_private)
            session->binding->owner = session;
        subscriber_join(&session->subscriber, &session->binding->subs);
    }
    return session->binding;
}

struct binding *caller_binding(struct bindings *bindings, const struct caller *caller)
{
    return caller->session != NULL ? binding_ref(session_binding(caller->session))
                                   : binding_shared(bindings, caller);
}

void upstream_session_unref(struct upstream_session *session)
{
    if (session == NULL || --session->references > 0)
        return;
    if (session->binding != NULL) {
        task_owners_end_session(&session->binding->tasks, session);
        binding_unref(session->binding);
    }
    buf_free(&session->bytes);
    free(session);
}
