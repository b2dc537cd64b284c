#include "proxy/upstream/transport/post_queue.h"

#include "proxy/loop/timer.h"

enum { UNAWAITED_MAX = 256, UNAWAITED_TIMEOUT_MS = 30 * 1000, ORDERED_TIMEOUT_MS = 5 * 1000 };

static void on_head(void *context, struct fetch *fetch, int status)
{
    struct post *post = context;
    body_begin(&post->body, status, fetch_header(fetch, "Content-Type"));
    if (post->poster->on_head != NULL)
        post->poster->on_head(post, fetch);
}

static bool on_data(void *context, struct span bytes)
{
    struct post *post = context;
    return body_feed(&post->body, bytes);
}

static void on_done(void *context, const struct fault *fault)
{
    struct post *post = context;
    struct poster *poster = post->poster;
    post->fetch = NULL;
    if (poster->gate == post) {
        poster->gate = NULL;
        poster_flush(poster);
    }
    poster->on_done(post, fault);
}

void post_start(struct post *post, const char *url)
{
    static const struct fetch_handler handler = {on_head, on_data, on_done};
    struct fetch_plan plan = {
        .method = post->text != NULL ? "POST" : "GET",
        .url = url,
        .identity = post->poster->identity,
        .headers = buf_span(&post->headers),
        .body = post->text,
        .repeatable = post->repeatable || post->text == NULL,
    };
    if (post->ordered)
        plan.timeout_ms = ORDERED_TIMEOUT_MS;
    else if (post->id == 0 && post->text != NULL)
        plan.timeout_ms = UNAWAITED_TIMEOUT_MS;
    post->started = true;
    post->body.status = 0;
    post->fetch = fetch_start(post->poster->site, &plan, &handler, post);
}

void poster_init(struct poster *poster)
{
    TAILQ_INIT(&poster->posts);
}

void poster_flush(struct poster *poster)
{
    struct post *post;
    TAILQ_FOREACH (post, &poster->posts, entry) {
        if (poster->url == NULL || poster->gate != NULL)
            return;
        if (!post->started) {
            poster->gate = post->ordered ? post : NULL;
            post_start(post, poster->url);
        }
    }
}

struct post *poster_add(struct poster *poster, const struct outgoing *message, struct buf *headers)
{
    if (message->id == 0 && poster->unawaited == UNAWAITED_MAX) {
        buf_free(headers);
        return NULL;
    }
    poster->unawaited += message->id == 0;
    struct post *post = xmalloc(sizeof *post);
    *post = (struct post){
        .poster = poster,
        .id = message->id,
        .text = blob_ref(message->text),
        .headers = *headers,
        .ordered = message->ordered,
        .repeatable = message->repeatable,
        .body = {poster->inbox, message->id, poster->site->config.max_response},
    };
    *headers = (struct buf){0};
    TAILQ_INSERT_TAIL(&poster->posts, post, entry);
    return post;
}

struct post *poster_find(struct poster *poster, uint64_t id)
{
    struct post *post;
    TAILQ_FOREACH (post, &poster->posts, entry)
        if (post->id == id)
            break;
    return post;
}

static void discard(struct post *post, uint64_t grace_ms)
{
    fetch_abandon(post->fetch, grace_ms);
    timer_free(post->resume);
    body_free(&post->body);
    buf_free(&post->headers);
    blob_unref(post->text);
    free(post);
}

void post_free(struct post *post, uint64_t grace_ms)
{
    struct poster *poster = post->poster;
    bool was_gate = poster->gate == post;
    TAILQ_REMOVE(&poster->posts, post, entry);
    poster->unawaited -= post->id == 0;
    discard(post, grace_ms);
    if (was_gate) {
        poster->gate = NULL;
        poster_flush(poster);
    }
}

void poster_free(struct poster *poster)
{
    for (struct post *post = TAILQ_FIRST(&poster->posts), *next; post != NULL; post = next) {
        next = TAILQ_NEXT(post, entry);
        discard(post, post->id == 0 && post->text != NULL ? POSTER_GRACE_MS : 0);
    }
    free(poster->url);
}
