/* What Streamable HTTP and HTTP+SSE share: each message is a POST, and some have to go in order. */
#pragma once

#include "proxy/upstream/http/body.h"
#include "proxy/upstream/http/fetch.h"
#include "proxy/upstream/http/http_client.h"
#include "proxy/upstream/transport/transport.h"

struct queued_post {
    TAILQ_ENTRY(queued_post) entry;
    struct post_queue *queue;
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

struct post_queue {
    struct transport transport;
    struct upstream_context *upstream;
    struct span identity;
    struct inbox *inbox;
    char *url; /* owned; posts wait while it is NULL */

    void (*on_head)(struct queued_post *post,
                    struct fetch *fetch); /* as in fetch_handler; may be NULL */
    void (*on_done)(struct queued_post *post,
                    const struct failure *failure); /* frees or restarts the post */

    struct cookie_jar *cookies; /* a reference; NULL unless there is a session */

    /* Private; the owner only initializes the list. */
    TAILQ_HEAD(, queued_post) posts;
    struct queued_post *gate; /* an ordered post under way, for which later ones wait */
    size_t unawaited;         /* notifications and responses */
};

/* Takes the headers over. NULL, with the message dropped, if too many unawaited ones are stuck. */
struct queued_post *post_queue_add(struct post_queue *queue, const struct outgoing *message,
                                   struct buf *headers);

/* Starts the posts that need wait no longer. */
void post_queue_flush(struct post_queue *queue);

/* Starts a post's fetch, whatever else waits. */
void queued_post_start(struct queued_post *post, const char *url);

struct queued_post *post_queue_find(struct post_queue *queue, uint64_t id);
void queued_post_free(struct queued_post *post, uint64_t grace_ms);

/* Notifications under way get a moment to arrive. */
void post_queue_free(struct post_queue *queue);

#define POST_GRACE_MS 1000
