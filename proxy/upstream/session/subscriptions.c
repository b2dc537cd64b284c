#include "proxy/upstream/session/subscriptions.h"

#include <sys/param.h>

enum { TOPICS_MAX = 16384, ASKING_MAX = 16, BACKOFF_MAX_MS = 5000 };

const struct list_change list_changes[3] = {
    {CHANGE_TOOLS, "tools", "toolsListChanged", "notifications/tools/list_changed"},
    {CHANGE_PROMPTS, "prompts", "promptsListChanged", "notifications/prompts/list_changed"},
    {CHANGE_RESOURCES, "resources", "resourcesListChanged", "notifications/resources/list_changed"},
};

/* Topics */

static void settle(struct topic *topic, bool granted, struct span error)
{
    topic->state = granted ? TOPIC_GRANTED : TOPIC_REFUSED;
    blob_unref(topic->error);
    topic->error = error.n > 0 ? blob_copy(error) : NULL;
}

static void send_about(struct topic *topic, struct pending_request *pending, struct span method)
{
    struct buf params = {0};
    buf_printf(&params, "{\"uri\":%.*s}", SPAN_ARG(topic->uri->bytes));
    rpc_client_send(&topic->subs->conn->rpc, pending,
                    &(struct outgoing){method, buf_span(&params), .ordered = pending == NULL,
                                       .repeatable = true});
    buf_free(&params);
}

static void stop_asking(struct topic *topic)
{
    topic->subs->asking -= topic->pending.id != 0;
    rpc_client_end(&topic->subs->conn->rpc, &topic->pending);
}

static void on_subscribed(struct pending_request *pending, const struct completion *completion)
{
    struct topic *topic = CONTAINER_OF(pending, struct topic, pending);
    struct subscriptions *subs = topic->subs;
    struct buf error = {0};
    subs->asking--;
    if (completion->failure != NULL)
        rpc_write_error(&error, RPC_INTERNAL_ERROR, span_of(completion->failure->text), SPAN_NONE);
    else if (completion->reply.kind == REPLY_ERROR)
        buf_add(&error, completion->reply.text);
    /* A connection that is opening again will renew it. */
    if (subs->conn->state != CONNECTION_OPENING)
        settle(topic, error.n == 0, buf_span(&error));
    buf_free(&error);
    subscriptions_sync(subs);
    subs->on_progress(subs);
}

struct topic *topic_find(const struct subscriptions *subs, struct span uri)
{
    struct table_node *node = table_find(&subs->by_uri, uri);
    return node != NULL ? CONTAINER_OF(node, struct topic, node) : NULL;
}

struct topic *topic_ref(struct subscriptions *subs, struct span uri)
{
    struct topic *topic = topic_find(subs, uri);
    if (topic == NULL && subs->by_uri.count == TOPICS_MAX)
        return NULL;
    if (topic == NULL) {
        topic = xmalloc(sizeof *topic);
        *topic = (struct topic){.uri = blob_copy(uri), .subs = subs};
        topic->pending.on_end = on_subscribed;
        table_add(&subs->by_uri, &topic->node, topic->uri->bytes);
        TAILQ_INSERT_TAIL(&subs->topics, topic, entry);
    }
    if (topic->subscribers++ == 0 || topic->state == TOPIC_REFUSED) {
        topic->state = TOPIC_NEW;
        subs->outdated = true;
        subscriptions_sync(subs);
    }
    return topic;
}

void topic_unref(struct topic *topic)
{
    struct subscriptions *subs = topic->subs;
    if (--topic->subscribers > 0)
        return;
    stop_asking(topic);
    if (topic->state == TOPIC_ASKED || topic->state == TOPIC_GRANTED) {
        if (connection_speaks(subs->conn, ERA_LEGACY))
            send_about(topic, NULL, SPAN("resources/unsubscribe"));
        subs->outdated = true;
        subscriptions_sync(subs);
    }
    table_remove(&subs->by_uri, &topic->node);
    TAILQ_REMOVE(&subs->topics, topic, entry);
    blob_unref(topic->uri);
    blob_unref(topic->error);
    free(topic);
}

/* The stream */

static void close_stream(struct subscriptions *subs, struct change_stream **stream)
{
    if (*stream == NULL)
        return;
    if (connection_speaks(subs->conn, ERA_MODERN))
        rpc_client_cancel(&subs->conn->rpc, &(*stream)->pending);
    rpc_client_end(&subs->conn->rpc, &(*stream)->pending);
    *stream = NULL;
}

static void settle_asked(struct subscriptions *subs, struct span granted, struct span error)
{
    struct buf uri = {0};
    struct topic *topic;
    for (struct js_walk w = js_elements(granted); js_next(&w);) {
        uri.n = 0;
        if (js_type(w.value) == JS_STRING)
            js_respell(&uri, w.value);
        if ((topic = topic_find(subs, buf_span(&uri))) != NULL && topic->state == TOPIC_ASKED)
            settle(topic, true, SPAN_NONE);
    }
    TAILQ_FOREACH (topic, &subs->topics, entry)
        if (topic->state == TOPIC_ASKED)
            settle(topic, false, error);
    buf_free(&uri);
}

static bool is_final_error(const struct completion *completion)
{
    if (completion->failure == NULL)
        return completion->reply.kind == REPLY_ERROR && completion->reply.status < 429;
    return completion->failure->http_status >= 300 && completion->failure->http_status <= 406;
}

static void on_stream_end(struct pending_request *pending, const struct completion *completion)
{
    struct change_stream *stream = CONTAINER_OF(pending, struct change_stream, pending);
    struct subscriptions *subs = stream->subs;
    bool was_opening = stream == subs->opening;
    *(was_opening ? &subs->opening : &subs->live) = NULL;
    if (was_opening && is_final_error(completion)) {
        subs->unsupported = true;
        if (rpc_client_era(&subs->conn->rpc) == ERA_MODERN)
            settle_asked(subs, SPAN_NONE, completion->reply.text);
    } else {
        subs->outdated |= was_opening;
        uint64_t backoff_ms = backoff_failed(&subs->backoff, BACKOFF_MAX_MS);
        uint64_t asked_ms = completion->failure != NULL ? completion->failure->reconnect_ms : 0;
        subs->not_before_ms = loop_now_ms() + MAX(backoff_ms, asked_ms);
        subscriptions_sync(subs);
    }
    subs->on_progress(subs);
}

bool subscriptions_observe(struct subscriptions *subs, struct pending_request *origin,
                           const struct rpc_message *message)
{
    if (subs->opening != NULL && origin == &subs->opening->pending) {
        close_stream(subs, &subs->live);
        origin->is_idle_stream = true;
        subs->live = subs->opening;
        subs->opening = NULL;
        backoff_worked(&subs->backoff);
        struct span granted = js_get(message->params, "notifications");
        if (rpc_client_era(&subs->conn->rpc) == ERA_MODERN)
            settle_asked(subs, js_get(granted, "resourceSubscriptions"), SPAN_NONE);
        subs->on_progress(subs);
    }
    return js_is(message->method, "notifications/subscriptions/acknowledged");
}

static void send_listen(struct subscriptions *subs)
{
    struct buf params = {0}, uris = {0};
    struct topic *topic;
    TAILQ_FOREACH (topic, &subs->topics, entry) {
        if (topic->state == TOPIC_NEW)
            topic->state = TOPIC_ASKED;
        if (topic->state != TOPIC_REFUSED) {
            js_comma(&uris);
            buf_add(&uris, topic->uri->bytes);
        }
    }
    buf_add_string(&params, "{\"notifications\":{");
    for (size_t i = 0; i < COUNT(list_changes); i++)
        js_add_member(&params, list_changes[i].filter, SPAN("true"));
    if (uris.n > 0)
        buf_printf(&params, ",\"resourceSubscriptions\":[%s]", buf_string(&uris));
    buf_add_string(&params, "}}");
    rpc_client_send(&subs->conn->rpc, &subs->opening->pending,
                    &(struct outgoing){SPAN("subscriptions/listen"), buf_span(&params),
                                       .client = subs->conn->params.client, .repeatable = true});
    buf_free(&params);
    buf_free(&uris);
}

static void open_stream(struct subscriptions *subs)
{
    close_stream(subs, &subs->opening);
    subs->opening = &subs->streams[subs->live == &subs->streams[0]];
    subs->outdated = subs->unsupported = false;
    if (rpc_client_era(&subs->conn->rpc) == ERA_MODERN) {
        send_listen(subs);
    } else if (!rpc_client_listen(&subs->conn->rpc, &subs->opening->pending)) {
        subs->live = subs->opening;
        subs->opening = NULL;
        subs->on_progress(subs);
    }
}

static void subscribe_new(struct subscriptions *subs)
{
    struct topic *topic;
    TAILQ_FOREACH (topic, &subs->topics, entry) {
        if (topic->state == TOPIC_NEW && subs->asking < ASKING_MAX) {
            topic->state = TOPIC_ASKED;
            subs->asking++;
            send_about(topic, &topic->pending, SPAN("resources/subscribe"));
        }
    }
}

static void synchronize(void *context)
{
    struct subscriptions *subs = context;
    bool is_in_use = subs->conn->state != CONNECTION_IDLE || subs->conn->has_failed;
    bool has_clients = (subs->always && is_in_use) || subs->listeners > 0;
    connection_keep_open(subs->conn, has_clients);
    if (subs->conn->state != CONNECTION_OPEN)
        return;
    bool is_modern = rpc_client_era(&subs->conn->rpc) == ERA_MODERN;
    if (!is_modern)
        subscribe_new(subs);
    if (!has_clients && (!is_modern || subs->by_uri.count == 0)) {
        close_stream(subs, &subs->opening);
        close_stream(subs, &subs->live);
        return;
    }
    bool is_missing = subs->live == NULL && subs->opening == NULL && !subs->unsupported;
    if (!is_missing && !(is_modern && subs->outdated))
        return;
    if (loop_now_ms() < subs->not_before_ms)
        timer_start(subs->timer, subs->not_before_ms - loop_now_ms());
    else
        open_stream(subs);
}

void subscriptions_sync(struct subscriptions *subs)
{
    timer_start(subs->timer, 0);
}

void subscriptions_move(struct subscriptions *subs, struct connection *conn)
{
    struct topic *topic;
    TAILQ_FOREACH (topic, &subs->topics, entry) {
        stop_asking(topic);
        topic->state = TOPIC_NEW;
    }
    close_stream(subs, &subs->opening);
    close_stream(subs, &subs->live);
    subs->unsupported = false;
    subs->not_before_ms = 0;
    subs->conn = conn;
}

void subscriptions_renew(struct subscriptions *subs)
{
    subscriptions_move(subs, subs->conn);
    synchronize(subs);
}

void subscriptions_init(struct subscriptions *subs, struct connection *conn, bool always,
                        void (*on_progress)(struct subscriptions *subs))
{
    *subs =
        (struct subscriptions){conn, always, on_progress, .timer = timer_new(synchronize, subs)};
    TAILQ_INIT(&subs->topics);
    for (size_t i = 0; i < COUNT(subs->streams); i++)
        subs->streams[i] = (struct change_stream){{on_stream_end}, subs};
    subscriptions_sync(subs);
}

void subscriptions_free(struct subscriptions *subs)
{
    timer_free(subs->timer);
    table_free(&subs->by_uri);
}
