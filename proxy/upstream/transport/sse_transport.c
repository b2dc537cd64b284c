/* HTTP+SSE (2024-11-05): one GET stream brings every message, and first the URL to post to. */
#include "proxy/loop/timer.h"
#include "proxy/upstream/http/url.h"
#include "proxy/upstream/transport/post_queue.h"

struct sse {
    struct post_queue queue;
    char *stream_url;    /* after redirects */
    struct timer *flush; /* the endpoint comes inside libcurl, where no post can start */
};

static struct sse *sse_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct sse, queue.transport);
}

static void on_endpoint(struct body *body, struct span url)
{
    struct sse *self = sse_of(&CONTAINER_OF(body, struct queued_post, body)->queue->transport);
    free(self->queue.url);
    self->queue.url = url_within_origin(self->stream_url, url);
    if (self->queue.url != NULL)
        timer_start(self->flush, 0);
    else
        inbox_add_closed(self->queue.inbox,
                         failure_of(FAILURE_BAD,
                                    "refused the upstream's endpoint for messages, which "
                                    "is on another origin or is no URL"));
}

static void flush(void *context)
{
    post_queue_flush(context);
}

static void on_head(struct queued_post *post, struct fetch *fetch)
{
    struct sse *self = sse_of(&post->queue->transport);
    if (post->text == NULL)
        self->stream_url = xstrdup(fetch_url(fetch));
}

static struct failure why_stream_ended(const struct body *body)
{
    if (!body_is_success(body))
        return failure_of_status(body->status, buf_span(&body->whole));
    if (body->framing != BODY_EVENTS)
        return failure_of(FAILURE_BAD, "the upstream's reply is no event stream");
    return failure_of(FAILURE_UNAVAILABLE, "the upstream ended its event stream");
}

static void on_done(struct queued_post *post, const struct failure *failure)
{
    struct inbox *inbox = post->queue->inbox;
    const struct body *body = &post->body;
    if (post->text == NULL) {
        struct failure end = failure != NULL ? *failure : why_stream_ended(body);
        end.reconnect_ms = body_reconnect_ms(body);
        inbox_add_closed(inbox, end);
    } else if (failure != NULL) {
        inbox_add_end(inbox, post->id, *failure);
    } else if (status_reports_lost_session(body->status, buf_span(&body->whole), false)) {
        struct failure lost = failure_forgotten(true);
        failure_quote(&lost, buf_span(&body->whole));
        lost.may_have_run = body->status >= 500;
        inbox_add_end(inbox, post->id, lost);
    } else if (!body_is_success(body)) {
        inbox_add_end(inbox, post->id, failure_of_status(body->status, buf_span(&body->whole)));
    } else if (span_contains(buf_span(&body->whole), "\"error\"")) {
        body_end(&post->body); /* it was turned away, and nothing will come on the stream */
    }
    queued_post_free(post, 0);
}

static struct queued_post *add(struct sse *self, const struct outgoing *message, const char *accept)
{
    struct buf headers = {0};
    buf_printf(&headers, "Accept: %s\r\n", accept);
    return post_queue_add(&self->queue, message, &headers);
}

static void sse_send(struct transport *transport, const struct outgoing *message)
{
    add(sse_of(transport), message, "*/*");
    post_queue_flush(&sse_of(transport)->queue);
}

static void sse_close(struct transport *transport)
{
    struct sse *self = sse_of(transport);
    post_queue_free(&self->queue);
    timer_free(self->flush);
    free(self->stream_url);
    free(self);
}

static struct transport *sse_open(struct upstream_context *upstream, struct span identity,
                                  struct inbox *inbox, struct failure *failure)
{
    (void)failure;
    struct sse *self = xcalloc(1, sizeof *self);
    self->queue =
        (struct post_queue){{&sse_transport}, upstream, identity, inbox, NULL, on_head, on_done};
    self->queue.cookies = cookie_jar_new();
    self->flush = timer_new(flush, &self->queue);
    TAILQ_INIT(&self->queue.posts);
    struct queued_post *stream = add(self, &(struct outgoing){0}, "text/event-stream");
    stream->body.on_endpoint = on_endpoint;
    queued_post_start(stream, upstream->config.url);
    return &self->queue.transport;
}

const struct transport_type sse_transport = {
    .name = "HTTP+SSE",
    .open = sse_open,
    .send = sse_send,
    .close = sse_close,
};
