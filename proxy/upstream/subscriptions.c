#include "proxy/upstream/subscriptions.h"

enum { TOPICS_MAX = 16384, ASKING_MAX = 16, BACKOFF_MAX_MS = 5000 };

const struct list_change list_changes[3] = {
    {CHANGE_TOOLS, "tools", "toolsListChanged", "notifications/tools/list_changed"},
    {CHANGE_PROMPTS, "prompts", "promptsListChanged", "notifications/prompts/list_changed"},
    {CHANGE_RESOURCES, "resources", "resourcesListChanged", "notifications/resources/list_changed"},
};

/* Topics */

static void settle(struct topic *topic, bool granted, struct span refusal)
{
    topic->state = granted ? TOPIC_GRANTED : TOPIC_REFUSED;
    blob_unref(topic->refusal);
    topic->refusal = refusal.n > 0 ? blob_copy(refusal) : NULL;
}

static void send_about(struct topic *topic, struct errand *errand, struct span method)
{
    struct buf params = {0};
    buf_printf(&params, "{\"uri\":%.*s}", SPAN_ARG(topic->uri->bytes));
    link_send(topic->feed->link, errand,
              &(struct link_request){method, buf_span(&params), .ordered = errand == NULL,
                                     .repeatable = true});
    buf_free(&params);
}

static void stop_asking(struct topic *topic)
{
    topic->feed->asking -= topic->errand.id != 0;
    link_end(topic->feed->link, &topic->errand);
}

static void on_subscribed(struct errand *errand, const struct ending *ending)
{
    struct topic *topic = CONTAINER_OF(errand, struct topic, errand);
    struct feed *feed = topic->feed;
    struct buf error = {0};
    feed->asking--;
    if (ending->fault != NULL)
        rpc_write_error(&error, RPC_INTERNAL_ERROR, span_of(ending->fault->text), SPAN_NONE);
    else if (ending->reply.kind == REPLY_ERROR)
        buf_add(&error, ending->reply.text);
    /* A link that is opening again will renew it. */
    if (feed->link->state != LINK_OPENING)
        settle(topic, error.n == 0, buf_span(&error));
    buf_free(&error);
    feed_touch(feed);
    feed->on_progress(feed);
}

struct topic *topic_find(const struct feed *feed, struct span uri)
{
    struct table_node *node = table_find(&feed->by_uri, uri);
    return node != NULL ? CONTAINER_OF(node, struct topic, node) : NULL;
}

struct topic *topic_ref(struct feed *feed, struct span uri)
{
    struct topic *topic = topic_find(feed, uri);
    if (topic == NULL && feed->by_uri.count == TOPICS_MAX)
        return NULL;
    if (topic == NULL) {
        topic = xmalloc(sizeof *topic);
        *topic = (struct topic){.uri = blob_copy(uri), .feed = feed};
        topic->errand.on_end = on_subscribed;
        table_add(&feed->by_uri, &topic->node, topic->uri->bytes);
        TAILQ_INSERT_TAIL(&feed->topics, topic, entry);
    }
    if (topic->subscribers++ == 0 || topic->state == TOPIC_REFUSED) {
        topic->state = TOPIC_NEW;
        feed->outdated = true;
        feed_touch(feed);
    }
    return topic;
}

void topic_unref(struct topic *topic)
{
    struct feed *feed = topic->feed;
    if (--topic->subscribers > 0)
        return;
    stop_asking(topic);
    if (topic->state == TOPIC_ASKED || topic->state == TOPIC_GRANTED) {
        if (feed->link->state == LINK_OPEN && link_era(feed->link) == ERA_LEGACY)
            send_about(topic, NULL, SPAN("resources/unsubscribe"));
        feed->outdated = true;
        feed_touch(feed);
    }
    table_remove(&feed->by_uri, &topic->node);
    TAILQ_REMOVE(&feed->topics, topic, entry);
    blob_unref(topic->uri);
    blob_unref(topic->refusal);
    free(topic);
}

/* The stream */

static void close_stream(struct feed *feed, struct feed_stream **stream)
{
    if (*stream == NULL)
        return;
    if (feed->link->state == LINK_OPEN && link_era(feed->link) == ERA_MODERN)
        link_cancel(feed->link, &(*stream)->errand);
    link_end(feed->link, &(*stream)->errand);
    *stream = NULL;
}

static void settle_asked(struct feed *feed, struct span granted, struct span refusal)
{
    struct buf uri = {0};
    struct topic *topic;
    for (struct js_walk w = js_elements(granted); js_next(&w);) {
        uri.n = 0;
        if (js_type(w.value) == JS_STRING)
            js_respell(&uri, w.value);
        if ((topic = topic_find(feed, buf_span(&uri))) != NULL && topic->state == TOPIC_ASKED)
            settle(topic, true, SPAN_NONE);
    }
    TAILQ_FOREACH (topic, &feed->topics, entry)
        if (topic->state == TOPIC_ASKED)
            settle(topic, false, refusal);
    buf_free(&uri);
}

static bool is_final_refusal(const struct ending *ending)
{
    if (ending->fault == NULL)
        return ending->reply.kind == REPLY_ERROR && ending->reply.status < 429;
    return ending->fault->http_status >= 300 && ending->fault->http_status <= 406;
}

static void on_stream_end(struct errand *errand, const struct ending *ending)
{
    struct feed_stream *stream = CONTAINER_OF(errand, struct feed_stream, errand);
    struct feed *feed = stream->feed;
    bool was_opening = stream == feed->opening;
    *(was_opening ? &feed->opening : &feed->live) = NULL;
    if (was_opening && is_final_refusal(ending)) {
        feed->unsupported = true;
        if (link_era(feed->link) == ERA_MODERN)
            settle_asked(feed, SPAN_NONE, ending->reply.text);
    } else {
        feed->outdated |= was_opening;
        feed->not_before_ms = loop_now_ms() + backoff_failed(&feed->backoff, BACKOFF_MAX_MS);
        feed_touch(feed);
    }
    feed->on_progress(feed);
}

bool feed_observe(struct feed *feed, struct errand *origin, const struct rpc_message *message)
{
    if (feed->opening != NULL && origin == &feed->opening->errand) {
        close_stream(feed, &feed->live);
        feed->live = feed->opening;
        feed->opening = NULL;
        backoff_worked(&feed->backoff);
        struct span granted = js_get(message->params, "notifications");
        if (link_era(feed->link) == ERA_MODERN)
            settle_asked(feed, js_get(granted, "resourceSubscriptions"), SPAN_NONE);
        feed->on_progress(feed);
    }
    return js_is(message->method, "notifications/subscriptions/acknowledged");
}

static void send_listen(struct feed *feed)
{
    struct buf params = {0}, uris = {0};
    struct topic *topic;
    TAILQ_FOREACH (topic, &feed->topics, entry) {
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
    link_send(feed->link, &feed->opening->errand,
              &(struct link_request){SPAN("subscriptions/listen"), buf_span(&params),
                                     .speaker = feed->link->terms.speaker, .repeatable = true});
    buf_free(&params);
    buf_free(&uris);
}

static void open_stream(struct feed *feed)
{
    close_stream(feed, &feed->opening);
    feed->opening = &feed->streams[feed->live == &feed->streams[0]];
    feed->outdated = feed->unsupported = false;
    if (link_era(feed->link) == ERA_MODERN) {
        send_listen(feed);
    } else if (!link_listen(feed->link, &feed->opening->errand)) {
        feed->live = feed->opening;
        feed->opening = NULL;
        feed->on_progress(feed);
    }
}

static void subscribe_new(struct feed *feed)
{
    struct topic *topic;
    TAILQ_FOREACH (topic, &feed->topics, entry) {
        if (topic->state == TOPIC_NEW && feed->asking < ASKING_MAX) {
            topic->state = TOPIC_ASKED;
            feed->asking++;
            send_about(topic, &topic->errand, SPAN("resources/subscribe"));
        }
    }
}

static void synchronize(void *context)
{
    struct feed *feed = context;
    bool has_clients = feed->always || feed->listeners > 0;
    link_keep(feed->link, has_clients);
    if (feed->link->state != LINK_OPEN)
        return;
    bool is_modern = link_era(feed->link) == ERA_MODERN;
    if (!is_modern)
        subscribe_new(feed);
    if (!has_clients && (!is_modern || feed->by_uri.count == 0)) {
        close_stream(feed, &feed->opening);
        close_stream(feed, &feed->live);
        return;
    }
    bool is_missing = feed->live == NULL && feed->opening == NULL && !feed->unsupported;
    if (!is_missing && !(is_modern && feed->outdated))
        return;
    if (loop_now_ms() < feed->not_before_ms)
        timer_start(feed->timer, feed->not_before_ms - loop_now_ms());
    else
        open_stream(feed);
}

void feed_touch(struct feed *feed)
{
    timer_start(feed->timer, 0);
}

void feed_renew(struct feed *feed)
{
    struct topic *topic;
    TAILQ_FOREACH (topic, &feed->topics, entry) {
        stop_asking(topic);
        topic->state = TOPIC_NEW;
    }
    close_stream(feed, &feed->opening);
    close_stream(feed, &feed->live);
    feed->unsupported = false;
    feed->not_before_ms = 0;
    synchronize(feed);
}

bool feed_is_live(const struct feed *feed)
{
    return feed->live != NULL;
}

bool feed_is_settled(const struct feed *feed)
{
    return feed->live != NULL || feed->unsupported;
}

void feed_init(struct feed *feed, struct link *link, bool always,
               void (*on_progress)(struct feed *feed))
{
    *feed = (struct feed){link, always, on_progress, .timer = timer_new(synchronize, feed)};
    TAILQ_INIT(&feed->topics);
    for (size_t i = 0; i < COUNT(feed->streams); i++)
        feed->streams[i] = (struct feed_stream){{on_stream_end}, feed};
    feed_touch(feed);
}

void feed_free(struct feed *feed)
{
    timer_free(feed->timer);
    table_free(&feed->by_uri);
}
