#include "proxy/upstream/local.h"

#include "proxy/upstream/capabilities.h"
#include "proxy/upstream/dispatch.h"
#include "proxy/upstream/upstream_session.h"

#define LISTEN "subscriptions/listen"
#define TOO_MANY "too many resource subscriptions, or a URI that is too long"

/* An acknowledgment waits for the upstream's own, so that no change after it is missed. */
enum { ACKNOWLEDGE_WITHIN_MS = 1000 };

static void reply_empty(struct upstream_call *call)
{
    call_reply_json(call, false, SPAN("{}"));
}

/* server/discover */

static void describe(struct upstream_call *call, struct span greeting, enum era spoken)
{
    struct buf result = {0};
    abilities_describe(&result, greeting, spoken, call->caller.era);
    call_reply_json(call, false, buf_span(&result));
    buf_free(&result);
}

bool local_rewrite(struct upstream_call *call, const struct upstream_reply *reply)
{
    if (reply->kind != REPLY_RESULT || !span_is(call->method, "server/discover"))
        return false;
    describe(call, reply->text, ERA_MODERN);
    return true;
}

/* A session's own methods */

static void set_level(struct upstream_call *call, struct upstream_session *session)
{
    int severity = severity_of(js_get(call->params, "level"));
    if (severity == SEVERITY_NONE) {
        call_reply_error(call, RPC_INVALID_PARAMS,
                         "level must be one of debug, info, notice, "
                         "warning, error, critical, alert and emergency");
        return;
    }
    if (session != NULL) {
        session->severity = severity;
        route_want_logs(call->route, severity);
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
    if (topic->refusal != NULL)
        call_reply_json(call, true, topic->refusal->bytes);
    else
        call_reply_error(call, RPC_INVALID_PARAMS,
                         "the upstream sends no updates of this resource");
    subscriber_remove(subscriber, uri);
}

static void change_subscription(struct upstream_call *call, struct upstream_session *session,
                                bool subscribes)
{
    struct span uri = js_get(call->params, "uri");
    if (js_type(uri) != JS_STRING) {
        call_reply_error(call, RPC_INVALID_PARAMS, "uri must be a string");
    } else if (session == NULL || session->listener == NULL) {
        call_reply_error(call, RPC_INVALID_REQUEST, "a subscription needs a session");
    } else if (!subscribes) {
        subscriber_remove(&session->subscriber, uri);
        reply_empty(call);
    } else if (!subscriber_add(&session->subscriber, uri)) {
        call_reply_error(call, RPC_INVALID_PARAMS, TOO_MANY);
    } else {
        call->state = CALL_SUBSCRIBING;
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
        tell_change(call->listener, call->context, method, params, true);
}

/* The proxy has tool changes of its own to tell. Of an upstream never met, all is assumed. */
static unsigned lists_granted(const struct link *link, struct span filter)
{
    struct span capabilities = js_get(blob_span(link->greeting), "capabilities");
    unsigned lists = 0;
    for (size_t i = 0; i < COUNT(list_changes); i++) {
        const struct list_change *change = &list_changes[i];
        struct span declared = js_get(js_get(capabilities, change->capability), "listChanged");
        if (js_type(js_get(filter, change->filter)) == JS_TRUE &&
            (change->bit == CHANGE_TOOLS || link->greeting == NULL || js_type(declared) == JS_TRUE))
            lists |= change->bit;
    }
    return lists;
}

static void check_listening(struct upstream_call *call)
{
    const struct subscriber *subscriber = &call->subscriber;
    bool is_ready = feed_is_settled(subscriber->feed);
    for (size_t i = 0; is_ready && i < subscriber->topic_count; i++)
        is_ready = !is_pending(subscriber->topics[i]);
    if (is_ready || call->route->link.state == LINK_DOWN)
        call_wait(call, CALL_SUBSCRIBING, 0);
}

static void begin_listening(struct upstream_call *call)
{
    struct span filter = js_get(call->params, "notifications");
    if (js_type(filter) != JS_OBJECT) {
        call_reply_error(call, RPC_INVALID_PARAMS, "notifications must be an object");
        return;
    }
    call->subscriber = (struct subscriber){on_change, lists_granted(&call->route->link, filter)};
    subscriber_join(&call->subscriber, &call->route->feed);
    subscriber_listen(&call->subscriber, true);
    for (struct js_walk w = js_elements(js_get(filter, "resourceSubscriptions")); js_next(&w);) {
        if (js_type(w.value) == JS_STRING && !subscriber_add(&call->subscriber, w.value)) {
            call_reply_error(call, RPC_INVALID_PARAMS, TOO_MANY);
            return;
        }
    }
    call_wait(call, CALL_SUBSCRIBING, ACKNOWLEDGE_WITHIN_MS);
    check_listening(call);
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

void local_acknowledge(struct upstream_call *call)
{
    struct buf params = {0};
    buf_add_string(&params, "{\"notifications\":{");
    for (size_t i = 0; i < COUNT(list_changes); i++)
        if ((call->subscriber.lists & list_changes[i].bit) != 0)
            js_add_member(&params, list_changes[i].filter, SPAN("true"));
    add_granted_uris(&params, &call->subscriber,
                     js_get(js_get(call->params, "notifications"), "resourceSubscriptions"));
    buf_add_string(&params, "}}");
    call->state = CALL_LISTENING;
    tell_change(call->listener, call->context, SPAN("\"notifications/subscriptions/acknowledged\""),
                buf_span(&params), true);
    buf_free(&params);
}

void local_close(struct upstream_call *call)
{
    call_reply_json(call, false,
                    SPAN("{\"resultType\":\"complete\",\"_meta\":{\"" META_SUBSCRIPTION "\":0}}"));
}

void calls_on_feed_progress(struct route *route)
{
    struct upstream_call *call;
    TAILQ_FOREACH (call, &route->calls, place) {
        if (call->state == CALL_SUBSCRIBING && call->subscriber.feed != NULL)
            check_listening(call);
        else if (call->state == CALL_SUBSCRIBING)
            check_subscribed(call);
    }
}

/* Choosing */

bool local_is_free(const struct upstream_call *call)
{
    return span_is(call->method, LISTEN) || span_is(call->method, "server/discover") ||
           span_is(call->method, "logging/setLevel");
}

bool local_outlasts(struct upstream_call *call, const struct fault *fault)
{
    if (!span_is(call->method, LISTEN) || fault->kind == FAULT_DENIED)
        return false;
    begin_listening(call);
    return true;
}

/* A state that a legacy upstream is given can only be one of ours that has lapsed. Passing the
 * request on would run the tool a second time. */
static bool has_lapsed_state(const struct upstream_call *call)
{
    return call->caller.era == ERA_MODERN && js_get(call->params, "requestState").n > 0;
}

bool local_serve(struct upstream_call *call)
{
    const struct link *link = &call->route->link;
    struct span method = call->method;
    bool is_legacy = link_era(link) == ERA_LEGACY, from_legacy = call->caller.era == ERA_LEGACY;
    if (span_is(method, LISTEN))
        begin_listening(call);
    else if (is_legacy && span_is(method, "server/discover"))
        describe(call, link->greeting->bytes, ERA_LEGACY);
    else if (is_legacy && has_lapsed_state(call))
        call_reply_error(call, RPC_INVALID_PARAMS, "requestState is not valid, or has expired");
    else if (!is_legacy && from_legacy && span_is(method, "ping"))
        reply_empty(call);
    else
        return link->dialect != DIALECT_REST && serve_for_session(call);
    return true;
}
