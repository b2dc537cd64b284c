/* The methods that are answered here, since their meaning depends on the pairing of eras. */
#include "proxy/upstream/call/features.h"
#include "proxy/upstream/session/capabilities.h"

#define LISTEN "subscriptions/listen"
#define TOO_MANY "too many resource subscriptions, or a URI that is too long"

/* An acknowledgment waits for the upstream's own, so that no change after it is missed. */
enum { ACKNOWLEDGE_WITHIN_MS = 1000 };

static void reply_empty(struct upstream_call *call)
{
    upstream_call_reply(call, false, SPAN("{}"));
}

/* server/discover */

static void describe(struct upstream_call *call, struct span legacy_description)
{
    struct buf result = {0};
    capabilities_describe(&result, legacy_description, ERA_LEGACY, call->caller.era);
    upstream_call_reply(call, false, buf_span(&result));
    buf_free(&result);
}

static void on_completion(struct upstream_call *call, const struct completion *completion)
{
    if (completion->reply.kind != REPLY_RESULT || !span_is(call->method, "server/discover"))
        return;
    struct buf result = {0};
    capabilities_describe(&result, call->reply.text, ERA_MODERN, call->caller.era);
    upstream_call_rewrite(call, &result);
}

/* A session's own methods */

static void set_level(struct upstream_call *call, struct upstream_session *session)
{
    int severity = severity_of(js_get(call->params, "level"));
    if (severity == SEVERITY_NONE) {
        upstream_call_reply_error(call, RPC_INVALID_PARAMS,
                                  "level must be one of debug, info, notice, "
                                  "warning, error, critical, alert and emergency");
        return;
    }
    if (session != NULL) {
        session->severity = severity;
        backend_want_logs(call->backend, severity);
    }
    reply_empty(call);
}

static bool is_pending(const struct topic *topic)
{
    return topic->state == TOPIC_NEW || topic->state == TOPIC_ASKED;
}

static void check_subscribed(struct upstream_call *call)
{
    struct subscriber *subscriber = &call->caller.session->subscriber;
    struct span uri = js_get(call->params, "uri");
    const struct topic *topic = subscriber_topic(subscriber, uri);
    if (topic != NULL && is_pending(topic))
        return;
    if (topic == NULL || topic->state == TOPIC_GRANTED) {
        reply_empty(call);
        return;
    }
    if (topic->error != NULL)
        upstream_call_reply(call, true, topic->error->bytes);
    else
        upstream_call_reply_error(call, RPC_INVALID_PARAMS,
                                  "the upstream sends no updates of this resource");
    subscriber_remove(subscriber, uri);
}

static void change_subscription(struct upstream_call *call, struct upstream_session *session,
                                bool subscribes)
{
    struct span uri = js_get(call->params, "uri");
    if (js_type(uri) != JS_STRING) {
        upstream_call_reply_error(call, RPC_INVALID_PARAMS, "uri must be a string");
    } else if (session == NULL || session->recipient.listener == NULL) {
        upstream_call_reply_error(call, RPC_INVALID_REQUEST, "a subscription needs a session");
    } else if (!subscribes) {
        subscriber_remove(&session->subscriber, uri);
        reply_empty(call);
    } else if (!subscriber_add(&session->subscriber, uri)) {
        upstream_call_reply_error(call, RPC_INVALID_PARAMS, TOO_MANY);
    } else {
        upstream_call_wait(call, CALL_SUBSCRIBING);
        check_subscribed(call);
    }
}

static bool serve_for_session(struct upstream_call *call)
{
    bool subscribes = span_is(call->method, "resources/subscribe");
    if (span_is(call->method, "logging/setLevel"))
        set_level(call, call->caller.session);
    else if (subscribes || span_is(call->method, "resources/unsubscribe"))
        change_subscription(call, call->caller.session, subscribes);
    else
        return false;
    return true;
}

/* subscriptions/listen */

static void on_change(struct subscriber *subscriber, struct span method, struct span params)
{
    struct upstream_call *call = CONTAINER_OF(subscriber, struct upstream_call, subscriber);
    if (call->state == CALL_LISTENING && is_change(method))
        recipient_notify_change(&call->recipient, method, params);
}

/* Tool changes are always granted, since the proxy makes some. So is all before a handshake. */
static unsigned lists_granted(const struct connection *conn, struct span filter)
{
    struct span capabilities = js_get(blob_span(conn->description), "capabilities");
    unsigned lists = 0;
    for (size_t i = 0; i < COUNT(list_changes); i++) {
        const struct list_change *change = &list_changes[i];
        struct span declared = js_get(js_get(capabilities, change->capability), "listChanged");
        if (js_type(js_get(filter, change->filter)) == JS_TRUE &&
            (change->bit == CHANGE_TOOLS || conn->description == NULL ||
             js_type(declared) == JS_TRUE))
            lists |= change->bit;
    }
    return lists;
}

static void add_granted_uris(struct buf *out, struct subscriber *subscriber, struct span wanted)
{
    struct buf uris = {0};
    for (struct js_walk w = js_elements(wanted); js_next(&w);) {
        const struct topic *topic = subscriber_topic(subscriber, w.value);
        if (topic != NULL && topic->state != TOPIC_REFUSED) {
            js_comma(&uris);
            buf_add(&uris, w.value);
        } else {
            subscriber_remove(subscriber, w.value);
        }
    }
    if (uris.n > 0) {
        js_comma(out);
        buf_printf(out, "\"resourceSubscriptions\":[%s]", buf_string(&uris));
    }
    buf_free(&uris);
}

static void acknowledge(struct upstream_call *call)
{
    struct buf params = {0};
    buf_add_string(&params, "{\"notifications\":{");
    for (size_t i = 0; i < COUNT(list_changes); i++)
        if ((call->subscriber.lists & list_changes[i].bit) != 0)
            js_add_member(&params, list_changes[i].filter, SPAN("true"));
    add_granted_uris(&params, &call->subscriber,
                     js_get(js_get(call->params, "notifications"), "resourceSubscriptions"));
    buf_add_string(&params, "}}");
    upstream_call_wait(call, CALL_LISTENING);
    recipient_notify_change(&call->recipient, SPAN("\"notifications/subscriptions/acknowledged\""),
                            buf_span(&params));
    buf_free(&params);
}

static void check_listening(struct upstream_call *call)
{
    const struct subscriber *subscriber = &call->subscriber;
    bool is_ready = subscriber->subs->live != NULL || subscriber->subs->unsupported;
    for (size_t i = 0; is_ready && i < subscriber->topic_count; i++)
        is_ready = !is_pending(subscriber->topics[i]);
    if (is_ready || call->backend->conn->state == CONNECTION_DOWN)
        upstream_call_schedule(call, 0, acknowledge);
}

static void begin_listening(struct upstream_call *call)
{
    struct span filter = js_get(call->params, "notifications");
    if (js_type(filter) != JS_OBJECT) {
        upstream_call_reply_error(call, RPC_INVALID_PARAMS, "notifications must be an object");
        return;
    }
    call->subscriber = (struct subscriber){on_change, lists_granted(call->backend->conn, filter)};
    subscriber_join(&call->subscriber, &call->backend->subs);
    subscriber_listen(&call->subscriber, true);
    for (struct js_walk w = js_elements(js_get(filter, "resourceSubscriptions")); js_next(&w);) {
        if (js_type(w.value) == JS_STRING && !subscriber_add(&call->subscriber, w.value)) {
            upstream_call_reply_error(call, RPC_INVALID_PARAMS, TOO_MANY);
            return;
        }
    }
    upstream_call_wait(call, CALL_SUBSCRIBING);
    upstream_call_schedule(call, ACKNOWLEDGE_WITHIN_MS, acknowledge);
    check_listening(call);
}

void local_on_subscriptions(struct subscriptions *subs)
{
    struct backend *backend = CONTAINER_OF(subs, struct backend, subs);
    struct upstream_call *call;
    TAILQ_FOREACH (call, &backend->calls, backend_entry) {
        if (call->state == CALL_SUBSCRIBING && call->subscriber.subs != NULL)
            check_listening(call);
        else if (call->state == CALL_SUBSCRIBING)
            check_subscribed(call);
    }
}

/* Choosing */

static bool needs_no_slot(const struct upstream_call *call)
{
    return span_is(call->method, LISTEN) || span_is(call->method, "server/discover") ||
           span_is(call->method, "logging/setLevel");
}

/* A subscriptions/listen works once the connection is back. */
static bool survives_outage(struct upstream_call *call, const struct failure *outage)
{
    if (call->state == CALL_SUBSCRIBING)
        return call->subscriber.subs != NULL;
    if (!span_is(call->method, LISTEN) || outage->kind == FAILURE_DENIED)
        return false;
    begin_listening(call);
    return true;
}

/* A requestState for a legacy upstream can only be one of ours that has expired. Passing the
 * request on would run the tool a second time. */
static bool has_expired_state(const struct upstream_call *call)
{
    return call->caller.era == ERA_MODERN && js_get(call->params, "requestState").n > 0;
}

static bool serve(struct upstream_call *call, const struct failure *outage)
{
    if (outage != NULL)
        return survives_outage(call, outage);
    const struct connection *conn = call->backend->conn;
    struct span method = call->method;
    bool is_legacy = rpc_client_era(&conn->rpc) == ERA_LEGACY,
         from_legacy = call->caller.era == ERA_LEGACY;
    if (span_is(method, LISTEN))
        begin_listening(call);
    else if (is_legacy && span_is(method, "server/discover"))
        describe(call, conn->description->bytes);
    else if (is_legacy && has_expired_state(call))
        upstream_call_reply_error(call, RPC_INVALID_PARAMS,
                                  "requestState is not valid, or has expired");
    else if (!is_legacy && from_legacy && span_is(method, "ping"))
        reply_empty(call);
    else
        return conn->dialect != DIALECT_REST && serve_for_session(call);
    return true;
}

static void on_end(struct upstream_call *call)
{
    subscriber_leave(&call->subscriber);
}

const struct call_feature local_feature = {.needs_no_slot = needs_no_slot,
                                           .serve = serve,
                                           .on_completion = on_completion,
                                           .on_end = on_end};
