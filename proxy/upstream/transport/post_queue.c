#include "proxy/upstream/transport/post_queue.h"

#include "proxy/loop/timer.h"

enum { UNAWAITED_MAX = 256, UNAWAITED_TIMEOUT_MS = 30 * 1000, ORDERED_TIMEOUT_MS = 5 * 1000 };

static void on_head(void *context, struct fetch *fetch, int status)
{
    struct queued_post *post = context;
    body_begin(&post->body, status, fetch_header(fetch, "Content-Type"));
    if (post->queue->on_head != NULL)
        post->queue->on_head(post, fetch);
}

static bool on_data(void *context, struct span bytes)
{
    struct queued_post *post = context;
    return body_feed(&post->body, bytes);
}

static void on_done(void *context, const struct failure *failure)
{
    struct queued_post *post = context;
    struct post_queue *queue = post->queue;
    post->fetch = NULL;
    if (queue->gate == post) {
        queue->gate = NULL;
        post_queue_flush(queue);
    }
    queue->on_done(post, failure);
}

void queued_post_start(struct queued_post *post, const char *url)
{
    static const struct fetch_handler handler = {on_head, on_data, on_done};
    struct fetch_plan plan = {
        .method = post->text != NULL ? "POST" : "GET",
        .url = url,
        .identity = post->queue->identity,
        .headers = buf_span(&post->headers),
        .body = post->text,
        .cookies = post->queue->cookies,
        .repeatable = post->repeatable || post->text == NULL,
        .obeys_pause = post->id != 0 && post->resume == NULL && !post->ordered,
    };
    if (post->ordered)
        plan.timeout_ms = ORDERED_TIMEOUT_MS;
    else if (post->id == 0 && post->text != NULL)
        plan.timeout_ms = UNAWAITED_TIMEOUT_MS;
    post->started = true;
    post->body.status = 0;
    post->fetch = fetch_start(post->queue->upstream, &plan, &handler, post);
}

void post_queue_flush(struct post_queue *queue)
{
    struct queued_post *post;
    TAILQ_FOREACH (post, &queue->posts, entry) {
        if (queue->url == NULL || queue->gate != NULL)
            return;
        if (!post->started) {
            queue->gate = post->ordered ? post : NULL;
            queued_post_start(post, queue->url);
        }
    }
}

struct queued_post *post_queue_add(struct post_queue *queue, const struct outgoing *message,
                                   struct buf *headers)
{
    if (message->id == 0 && queue->unawaited == UNAWAITED_MAX) {
        buf_free(headers);
        return NULL;
    }
    queue->unawaited += message->id == 0;
    struct queued_post *post = xmalloc(sizeof *post);
    *post = (struct queued_post){
        .queue = queue,
        .id = message->id,
        .text = blob_ref(message->text),
        .headers = *headers,
        .ordered = message->ordered,
        .repeatable = message->repeatable,
        .body = {queue->inbox, message->id, queue->upstream->config.max_response},
    };
    *headers = (struct buf){0};
    TAILQ_INSERT_TAIL(&queue->posts, post, entry);
    return post;
}

struct queued_post *post_queue_find(struct post_queue *queue, uint64_t id)
{
    struct queued_post *post;
    TAILQ_FOREACH (post, &queue->posts, entry)
        if (post->id == id)
            break;
    return post;
}

static void discard(struct queued_post *post, uint64_t grace_ms)
{
    fetch_abandon(post->fetch, grace_ms);
    timer_free(post->resume);
    body_free(&post->body);
    buf_free(&post->headers);
    blob_unref(post->text);
    free(post);
}

void queued_post_free(struct queued_post *post, uint64_t grace_ms)
{
    struct post_queue *queue = post->queue;
    bool was_gate = queue->gate == post;
    TAILQ_REMOVE(&queue->posts, post, entry);
    queue->unawaited -= post->id == 0;
    discard(post, grace_ms);
    if (was_gate) {
        queue->gate = NULL;
        post_queue_flush(queue);
    }
}

void post_queue_free(struct post_queue *queue)
{
    for (struct queued_post *post = TAILQ_FIRST(&queue->posts), *next; post != NULL; post = next) {
        next = TAILQ_NEXT(post, entry);
        discard(post, post->id == 0 && post->text != NULL ? POST_GRACE_MS : 0);
    }
    cookie_jar_unref(queue->cookies);
    free(queue->url);
}
