/* Which client hears of which change. */
#include "proxy/upstream/session/subscriptions.h"

#define UPDATED "notifications/resources/updated"

enum { TOPICS_EACH_MAX = 1024, URI_MAX = 8192 };

void subscriber_join(struct subscriber *subscriber, struct subscriptions *subs)
{
    subscriber->subs = subs;
    LIST_INSERT_HEAD(&subs->subscribers, subscriber, entry);
}

void subscriber_listen(struct subscriber *subscriber, bool listening)
{
    if (subscriber->listening == listening)
        return;
    subscriber->listening = listening;
    subscriber->subs->listeners += listening ? 1 : -1;
    subscriptions_sync(subscriber->subs);
}

void subscriber_leave(struct subscriber *subscriber)
{
    struct subscriptions *subs = subscriber->subs;
    if (subs == NULL)
        return;
    subscriber_listen(subscriber, false);
    while (subscriber->topic_count > 0)
        topic_unref(subscriber->topics[--subscriber->topic_count]);
    free(subscriber->topics);
    subscriber->topics = NULL;
    if (subs->next_to_notify == subscriber)
        subs->next_to_notify = LIST_NEXT(subscriber, entry);
    LIST_REMOVE(subscriber, entry);
    subscriber->subs = NULL;
}

static struct blob *respelled(struct span uri)
{
    struct buf spelling = {0};
    if (js_type(uri) == JS_STRING)
        js_respell(&spelling, uri);
    return blob_take(&spelling);
}

/* topic_count if it is not there. */
static size_t index_of(const struct subscriber *subscriber, struct span uri)
{
    struct blob *key = respelled(uri);
    const struct topic *topic = topic_find(subscriber->subs, key->bytes);
    blob_unref(key);
    size_t i = 0;
    while (i < subscriber->topic_count && subscriber->topics[i] != topic)
        i++;
    return i;
}

const struct topic *subscriber_topic(const struct subscriber *subscriber, struct span uri)
{
    size_t i = subscriber->subs != NULL ? index_of(subscriber, uri) : subscriber->topic_count;
    return i < subscriber->topic_count ? subscriber->topics[i] : NULL;
}

void subscriber_remove(struct subscriber *subscriber, struct span uri)
{
    size_t i = subscriber->subs != NULL ? index_of(subscriber, uri) : subscriber->topic_count;
    if (i == subscriber->topic_count)
        return;
    topic_unref(subscriber->topics[i]);
    subscriber->topics[i] = subscriber->topics[--subscriber->topic_count];
}

bool subscriber_add(struct subscriber *subscriber, struct span uri)
{
    const struct topic *held = subscriber_topic(subscriber, uri);
    if (held != NULL && held->state != TOPIC_REFUSED)
        return true;
    subscriber_remove(subscriber, uri);
    if (uri.n > URI_MAX || subscriber->topic_count == TOPICS_EACH_MAX)
        return false;
    struct blob *key = respelled(uri);
    struct topic *topic = topic_ref(subscriber->subs, key->bytes);
    blob_unref(key);
    if (topic == NULL)
        return false;
    subscriber->topics =
        xrealloc(subscriber->topics, (subscriber->topic_count + 1) * sizeof(struct topic *));
    subscriber->topics[subscriber->topic_count++] = topic;
    return true;
}

static unsigned list_of(struct span method)
{
    for (size_t i = 0; i < COUNT(list_changes); i++)
        if (js_is(method, list_changes[i].method))
            return list_changes[i].bit;
    return 0;
}

bool is_change(struct span method)
{
    return list_of(method) != 0 || js_is(method, UPDATED);
}

/* An update may name a part of the resource that was subscribed to. Both are JSON strings. */
static bool is_part_of(struct span uri, struct span whole)
{
    size_t n = whole.n - 1;
    return uri.n > whole.n && memcmp(uri.p, whole.p, n) == 0 &&
           (whole.p[n - 1] == '/' || strchr("/#?", uri.p[n]) != NULL);
}

/* `exact` is the topic of `uri`, which explains the update if there is one. */
static bool wants_update(const struct subscriber *subscriber, const struct topic *exact,
                         struct span uri)
{
    for (size_t i = 0; i < subscriber->topic_count; i++) {
        const struct topic *topic = subscriber->topics[i];
        if (exact != NULL ? topic == exact : is_part_of(uri, topic->uri->bytes))
            return true;
    }
    return false;
}

void subscriptions_broadcast(struct subscriptions *subs, struct span method, struct span params)
{
    bool is_update = js_is(method, UPDATED);
    unsigned lists = list_of(method) != 0 ? list_of(method) : CHANGE_ALL_LISTS;
    struct blob *uri = respelled(js_get(params, "uri"));
    for (struct subscriber *s = LIST_FIRST(&subs->subscribers); s != NULL;
         s = subs->next_to_notify) {
        subs->next_to_notify = LIST_NEXT(s, entry);
        if (s->listening && (is_update ? wants_update(s, topic_find(subs, uri->bytes), uri->bytes)
                                       : (s->lists & lists) == lists))
            s->on_change(s, method, params);
    }
    blob_unref(uri);
}
