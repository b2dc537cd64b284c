/*
 * A feed keeps a link subscribed to all that its clients want to hear of, in the way of the link's
 * era and again after each loss, and hands each change to those who asked for it.
 */
#pragma once

#include "proxy/upstream/connection/connection.h"

enum change { CHANGE_TOOLS = 1, CHANGE_PROMPTS = 2, CHANGE_RESOURCES = 4, CHANGE_ALL_LISTS = 7 };

struct list_change {
    enum change bit;
    const char *capability, *filter, *method;
};

extern const struct list_change list_changes[3];

/* A resource that somebody has subscribed to. */
struct topic {
    enum { TOPIC_NEW, TOPIC_ASKED, TOPIC_GRANTED, TOPIC_REFUSED } state;
    struct blob *uri;     /* a JSON string, in its one spelling */
    struct blob *refusal; /* a JSON-RPC error; NULL if the upstream just left it out */
    size_t subscribers;
    struct feed *feed;
    struct errand errand; /* resources/subscribe */
    struct table_node node;
    TAILQ_ENTRY(topic) entry;
};

/* A session or a subscriptions/listen. It lives inside its owner. */
struct subscriber {
    void (*on_change)(struct subscriber *subscriber, struct span method, struct span params);
    unsigned lists; /* of enum change */
    bool is_session;

    /* Private; {0} at first. */
    struct feed *feed; /* NULL unless it has joined */
    bool listening;
    struct topic **topics;
    size_t topic_count;
    LIST_ENTRY(subscriber) entry;
};

struct feed_stream {
    struct errand errand;
    struct feed *feed;
};

struct feed {
    struct link *link;
    bool always;                            /* keeps a stream open without any listener */
    void (*on_progress)(struct feed *feed); /* a topic or the stream has settled */

    /* Private. */
    LIST_HEAD(, subscriber) subscribers;
    struct subscriber *next_to_tell; /* during a broadcast */
    size_t listeners;
    TAILQ_HEAD(, topic) topics;
    struct table by_uri;
    size_t asking; /* resources/subscribe requests outstanding */

    /* A modern subscription cannot be changed, so a second takes over from the first. */
    struct feed_stream streams[2], *live, *opening;
    bool outdated, unsupported;
    struct backoff backoff;
    uint64_t not_before_ms;
    struct timer *timer;
};

/* Keeping the upstream subscribed: feed.c */

void feed_init(struct feed *feed, struct link *link, bool always,
               void (*on_progress)(struct feed *feed));
void feed_free(struct feed *feed); /* once all have left */

/* The link has opened, and the upstream knows of no subscription. */
void feed_renew(struct feed *feed);

/* What is wanted has changed. The upstream is told in a later callback. */
void feed_touch(struct feed *feed);

/* Takes note of a message on one of the feed's streams. True if that is all it was for. */
bool feed_observe(struct feed *feed, struct errand *origin, const struct rpc_message *message);

/* Whether a stream is open, so that the upstream's end would be noticed. */
bool feed_is_live(const struct feed *feed);

/* Whether changes will now be heard of, as far as they ever will. */
bool feed_is_settled(const struct feed *feed);

/* Each counts a subscriber. NULL if the feed has too many topics. */
struct topic *topic_ref(struct feed *feed, struct span uri);
void topic_unref(struct topic *topic);
struct topic *topic_find(const struct feed *feed, struct span uri);

/* Clients: subscriber.c. Each `uri` is a JSON string in any spelling. */

void subscriber_join(struct subscriber *subscriber, struct feed *feed);
void subscriber_leave(struct subscriber *subscriber); /* if it has joined */
void subscriber_listen(struct subscriber *subscriber, bool listening);

/* False if the URI is too long or one too many. */
bool subscriber_add(struct subscriber *subscriber, struct span uri);
void subscriber_remove(struct subscriber *subscriber, struct span uri);
const struct topic *subscriber_topic(const struct subscriber *subscriber, struct span uri);

/* Whether `method` (JSON) is that of a list change or a resource update. */
bool is_change(struct span method);

/* Tells those who listen for this change, or if it is none, those who listen for all lists. */
void feed_broadcast(struct feed *feed, struct span method, struct span params);
