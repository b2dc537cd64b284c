/* What Streamable HTTP and HTTP+SSE share: each message is a POST, and some have to go in order. */
#pragma once

#include "proxy/upstream/http/body.h"
#include "proxy/upstream/http/fetch.h"
#include "proxy/upstream/transport/transport.h"

struct post {
    TAILQ_ENTRY(post) entry;
    struct poster *poster;
    uint64_t id;       /* of the request; or 0 */
    struct blob *text; /* NULL for a GET */
    struct buf headers;
    bool ordered, repeatable;
    bool started;
    struct fetch *fetch; /* while one is under way */
    struct body body;

    /* For the transport. */
    uint64_t session;
    bool is_initialize;
    struct timer *resume;
};

struct poster {
    struct transport transport;
    struct site *site;
    struct span identity;
    struct inbox *inbox;
    char *url; /* owned; posts wait while it is NULL */

    void (*on_head)(struct post *post, struct fetch *fetch); /* as in fetch_handler; may be NULL */
    void (*on_done)(struct post *post, const struct fault *fault); /* frees or restarts the post */

    /* Private; poster_init() sets them. */
    TAILQ_HEAD(, post) posts;
    struct post *gate; /* an ordered post under way, for which later ones wait */
    size_t unawaited;  /* notifications and responses */
};

void poster_init(struct poster *poster);

/* Takes the headers over. NULL, with the message dropped, if too many unawaited ones are stuck. */
struct post *poster_add(struct poster *poster, const struct outgoing *message, struct buf *headers);

/* Starts the posts that need wait no longer. */
void poster_flush(struct poster *poster);

/* Starts a post's fetch, whatever else waits. */
void post_start(struct post *post, const char *url);

struct post *poster_find(struct poster *poster, uint64_t id);
void post_free(struct post *post, uint64_t grace_ms);

/* Notifications under way get a moment to arrive. */
void poster_free(struct poster *poster);

#define POSTER_GRACE_MS 1000
