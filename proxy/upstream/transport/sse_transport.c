/* HTTP+SSE (2024-11-05): one GET stream brings every message, and first the URL to post to. */
#include "proxy/loop/timer.h"
#include "proxy/upstream/http/url.h"
#include "proxy/upstream/transport/post_queue.h"

struct sse {
    struct poster poster;
    char *stream_url;    /* after redirects */
    struct timer *flush; /* the endpoint comes inside libcurl, where no post can start */
};

static struct sse *sse_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct sse, poster.transport);
}

static void on_endpoint(struct body *body, struct span url)
{
    struct sse *self = sse_of(&CONTAINER_OF(body, struct post, body)->poster->transport);
    free(self->poster.url);
    self->poster.url = url_within_origin(self->stream_url, url);
    if (self->poster.url != NULL)
        timer_start(self->flush, 0);
    else
        inbox_add_closed(self->poster.inbox,
                         fault_of(FAULT_BAD, "refused the upstream's endpoint for messages, which "
                                             "is on another origin or is no URL"));
}

static void flush(void *context)
{
    poster_flush(context);
}

static void on_head(struct post *post, struct fetch *fetch)
{
    struct sse *self = sse_of(&post->poster->transport);
    if (post->text == NULL)
        self->stream_url = xstrdup(fetch_url(fetch));
}

static struct fault why_stream_ended(const struct body *body)
{
    if (!body_is_success(body))
        return fault_of_status(body->status, buf_span(&body->whole));
    if (body->framing != BODY_EVENTS)
        return fault_of(FAULT_BAD, "the upstream's reply is no event stream");
    return fault_of(FAULT_UNAVAILABLE, "the upstream ended its event stream");
}

static struct fault why_refused(const struct body *body)
{
    if (body->status != 404)
        return fault_of_status(body->status, buf_span(&body->whole));
    struct fault fault = fault_of(FAULT_FORGOTTEN, "the upstream has forgotten the session");
    fault.ends_session = true;
    return fault;
}

static void on_done(struct post *post, const struct fault *fault)
{
    struct inbox *inbox = post->poster->inbox;
    if (post->text == NULL)
        inbox_add_closed(inbox, fault != NULL ? *fault : why_stream_ended(&post->body));
    else if (fault != NULL || !body_is_success(&post->body))
        inbox_add_end(inbox, post->id, fault != NULL ? *fault : why_refused(&post->body));
    post_free(post, 0);
}

static struct post *add(struct sse *self, const struct outgoing *message, const char *accept)
{
    struct buf headers = {0};
    buf_printf(&headers, "Accept: %s\r\n", accept);
    return poster_add(&self->poster, message, &headers);
}

static void sse_send(struct transport *transport, const struct outgoing *message)
{
    add(sse_of(transport), message, "*/*");
    poster_flush(&sse_of(transport)->poster);
}

static void sse_close(struct transport *transport)
{
    struct sse *self = sse_of(transport);
    poster_free(&self->poster);
    timer_free(self->flush);
    free(self->stream_url);
    free(self);
}

static struct transport *sse_open(struct site *site, struct span identity, struct inbox *inbox,
                                  struct fault *fault)
{
    (void)fault;
    struct sse *self = xcalloc(1, sizeof *self);
    self->poster = (struct poster){{&sse_transport}, site, identity, inbox, NULL, on_head, on_done};
    self->flush = timer_new(flush, &self->poster);
    poster_init(&self->poster);
    struct post *stream = add(self, &(struct outgoing){0}, "text/event-stream");
    stream->body.on_endpoint = on_endpoint;
    post_start(stream, site->config.url);
    return &self->poster.transport;
}

const struct transport_type sse_transport = {
    .name = "HTTP+SSE",
    .open = sse_open,
    .send = sse_send,
    .close = sse_close,
};
