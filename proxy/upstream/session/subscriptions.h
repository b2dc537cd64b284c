/*
 * Keeps a connection subscribed to all that its clients want to hear of, in the way of its era and
 * again after each loss, and hands each change to those who asked for it.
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
    struct blob *uri;   /* a JSON string, in its one spelling */
    struct blob *error; /* a JSON-RPC error; NULL if the upstream just left it out */
    size_t subscribers;
    struct subscriptions *subs;
    struct pending_request pending; /* resources/subscribe */
    struct table_node node;
    TAILQ_ENTRY(topic) entry;
};

/* A session or a subscriptions/listen. It lives inside its owner. */
struct subscriber {
    void (*on_change)(struct subscriber *subscriber, struct span method, struct span params);
    unsigned lists; /* of enum change */
    bool is_session;

    /* Private; {0} at first. */
    struct subscriptions *subs; /* NULL unless it has joined */
    bool listening;
    struct topic **topics;
    size_t topic_count;
    LIST_ENTRY(subscriber) entry;
};

struct change_stream {
    struct pending_request pending;
    struct subscriptions *subs;
};

struct subscriptions {
    struct connection *conn;
    bool always;                                     /* once in use, it needs no listener */
    void (*on_progress)(struct subscriptions *subs); /* a topic or the stream has settled */

    /* Private; but others may read `live` (a stream is open) and `unsupported` (none will be). */
    LIST_HEAD(, subscriber) subscribers;
    struct subscriber *next_to_notify; /* during a broadcast */
    size_t listeners;
    TAILQ_HEAD(, topic) topics;
    struct table by_uri;
    size_t asking; /* resources/subscribe requests outstanding */

    /* A modern subscription cannot be changed, so a second takes over from the first. */
    struct change_stream streams[2], *live, *opening;
    bool outdated, unsupported;
    struct backoff backoff;
    uint64_t not_before_ms;
    struct timer *timer;
};

/* Keeping the upstream subscribed: subscriptions.c */

void subscriptions_init(struct subscriptions *subs, struct connection *conn, bool always,
                        void (*on_progress)(struct subscriptions *subs));
void subscriptions_free(struct subscriptions *subs); /* once all have left */

/* The connection has opened, and the upstream knows of no subscription. */
void subscriptions_renew(struct subscriptions *subs);

/* Ends what is under way on the connection, and takes this one in its place. */
void subscriptions_move(struct subscriptions *subs, struct connection *conn);

/* What is wanted has changed. The upstream is told in a later callback. */
void subscriptions_sync(struct subscriptions *subs);

/* Takes note of a message on one of the change streams. True if that is all it was for. */
bool subscriptions_observe(struct subscriptions *subs, struct pending_request *origin,
                           const struct rpc_message *message);

/* Each counts a subscriber. NULL if there are too many topics. */
struct topic *topic_ref(struct subscriptions *subs, struct span uri);
void topic_unref(struct topic *topic);
struct topic *topic_find(const struct subscriptions *subs, struct span uri);

/* Clients: subscriber.c. Each `uri` is a JSON string in any spelling. */

void subscriber_join(struct subscriber *subscriber, struct subscriptions *subs);
void subscriber_leave(struct subscriber *subscriber); /* if it has joined */
void subscriber_listen(struct subscriber *subscriber, bool listening);

/* False if the URI is too long or one too many. */
bool subscriber_add(struct subscriber *subscriber, struct span uri);
void subscriber_remove(struct subscriber *subscriber, struct span uri);
const struct topic *subscriber_topic(const struct subscriber *subscriber, struct span uri);

/* Whether `method` (JSON) is that of a list change or a resource update. */
bool is_change(struct span method);

/* Tells those who listen for this change, or if it is none, those who listen for all lists. */
void subscriptions_broadcast(struct subscriptions *subs, struct span method, struct span params);
