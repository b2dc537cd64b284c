/* Streamable HTTP in both eras: with sessions, GET and resumption, or with MCP headers. */
#include <ctype.h>
#include <sys/param.h>

#include "proxy/loop/timer.h"
#include "proxy/rpc/mcp_headers.h"
#include "proxy/upstream/transport/post_queue.h"

#define ACCEPT "Accept: application/json, text/event-stream\r\n"

enum { RESUME_MIN_MS = 100 };

struct streamable {
    struct post_queue queue;
    char *session_id; /* or NULL */
    uint64_t session; /* counts them, so that news of an old one is not taken for the current */
    bool forgotten;
    bool has_streamed; /* a GET has worked in this session, so its 404 is not a missing route */
};

static struct streamable *streamable_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct streamable, queue.transport);
}

static void add_header(struct buf *out, const char *name, struct span value)
{
    buf_add_string(out, name);
    buf_add(out, value);
    buf_add_string(out, "\r\n");
}

static void add_common_headers(struct buf *out, const struct streamable *self)
{
    buf_add_string(out, ACCEPT);
    if (self->queue.transport.version[0] != '\0')
        add_header(out, "MCP-Protocol-Version: ", span_of(self->queue.transport.version));
    if (self->session_id != NULL)
        add_header(out, "Mcp-Session-Id: ", span_of(self->session_id));
}

static void add_mcp_header(struct buf *out, const char *prefix, struct span name, struct span value)
{
    if (value.n == 0 || js_type(value) == JS_OBJECT || js_type(value) == JS_ARRAY)
        return;
    buf_add_string(out, prefix);
    buf_add(out, name);
    buf_add_string(out, ": ");
    mcp_header_encode(out, value);
    buf_add_string(out, "\r\n");
}

static void add_param(void *context, struct span name, struct span value)
{
    add_mcp_header(context, "Mcp-Param-", name, value);
}

/* A client chooses the method, so it is encoded like any other value. */
static void add_mcp_headers(struct buf *out, const struct outgoing *message)
{
    struct buf method = {0};
    js_quote(&method, message->method);
    add_mcp_header(out, "Mcp-", SPAN("Method"), buf_span(&method));
    add_mcp_header(out, "Mcp-", SPAN("Name"), mcp_header_name(message->method, message->params));
    if (message->input_schema.n > 0)
        mcp_header_each_param(message->input_schema, outgoing_arguments(message), add_param, out);
    buf_free(&method);
}

/* A GET that has never worked says nothing of the session, and neither does one that resumes. */
static bool can_tell_of_session(const struct streamable *self, const struct queued_post *post)
{
    return post->session != 0 &&
           (post->text != NULL || (post->resume == NULL && self->has_streamed));
}

static void streamable_send(struct transport *transport, const struct outgoing *message)
{
    struct streamable *self = streamable_of(transport);
    bool is_initialize = transport->version[0] == '\0' && span_is(message->method, "initialize");
    if (is_initialize) {
        free(self->session_id);
        self->session_id = NULL;
        self->session++;
        cookie_jar_unref(self->queue.cookies);
        self->queue.cookies = cookie_jar_new();
        self->forgotten = self->has_streamed = false;
    }
    struct buf headers = {0};
    add_common_headers(&headers, self);
    if (transport->era == ERA_MODERN && message->method.n > 0)
        add_mcp_headers(&headers, message);
    struct queued_post *post = post_queue_add(&self->queue, message, &headers);
    if (post == NULL)
        return;
    post->is_initialize = is_initialize;
    post->session = self->session_id != NULL ? self->session : 0;
    post_queue_flush(&self->queue);
}

static void streamable_listen(struct transport *transport, uint64_t id)
{
    streamable_send(transport, &(struct outgoing){.id = id});
}

static bool is_visible(struct span text)
{
    for (size_t i = 0; i < text.n; i++)
        if (!isprint((unsigned char)text.p[i]))
            return false;
    return text.n > 0;
}

/* The URL is kept too, or the Python SDK would redirect every request from /mcp to /mcp/. */
static void on_head(struct queued_post *post, struct fetch *fetch)
{
    struct streamable *self = streamable_of(&post->queue->transport);
    if (!body_is_success(&post->body))
        return;
    if (post->is_initialize && post->text != NULL) {
        struct span id = fetch_header(fetch, "Mcp-Session-Id");
        free(self->session_id);
        self->session_id = is_visible(id) ? span_dup(id) : NULL;
        post->session = self->session_id != NULL ? self->session : 0;
        free(self->queue.url);
        self->queue.url = xstrdup(fetch_url(fetch));
    }
    if (post->text == NULL && post->body.framing == BODY_EVENTS &&
        post->body.events.last_id.n == 0) {
        self->has_streamed = true;
        inbox_add_notification(post->queue->inbox, post->id, STREAM_OPENED);
    }
}

/* A denial comes as a failure, which has the start of its body. */
static struct failure failure_of_error_status(struct streamable *self, struct queued_post *post,
                                              const struct failure *denial)
{
    struct span body = denial != NULL ? span_of(denial->excerpt) : buf_span(&post->body.whole);
    int status = denial != NULL ? denial->http_status : post->body.status;
    struct rpc_message response = rpc_read(js_parse(body, JS_LENIENT, NULL).value);
    bool was_read = post->id != 0 && issued_id(response.id) == post->id;
    struct failure failure = denial != NULL ? *denial : failure_of_status(status, body);
    if (can_tell_of_session(self, post) && status_reports_lost_session(status, body, was_read)) {
        failure = failure_forgotten(post->session == self->session && !self->forgotten);
        self->forgotten |= failure.ends_session;
        failure_quote(&failure, body);
        failure.may_have_run = status >= 500 || (was_read && status != 404);
    } else if (denial == NULL && post->id != 0 && post->text != NULL &&
               js_type(response.error) == JS_OBJECT && response.kind == RPC_RESPONSE) {
        inbox_add_text(self->queue.inbox, post->id, status, &post->body.whole);
    }
    return failure;
}

static void resume(void *context)
{
    struct queued_post *post = context;
    post->headers.n = 0;
    add_common_headers(&post->headers, streamable_of(&post->queue->transport));
    add_header(&post->headers, "Last-Event-ID: ", buf_span(&post->body.events.last_id));
    blob_unref(post->text);
    post->text = NULL;
    queued_post_start(post, post->queue->url);
}

/* If the response was among the events, the connection ends the post before this timer does
 * anything. */
static bool resume_later(struct streamable *self, struct queued_post *post)
{
    const struct body *body = &post->body;
    if (self->queue.transport.era != ERA_LEGACY || !body_is_success(body) ||
        body->framing != BODY_EVENTS || !is_visible(buf_span(&body->events.last_id)) ||
        (post->session != 0 && post->session != self->session))
        return false;
    if (post->resume == NULL)
        post->resume = timer_new(resume, post);
    timer_start(post->resume, MAX(body_reconnect_ms(body), RESUME_MIN_MS));
    return true;
}

/* The inbox always hears of the end. If the response came first, that is of no consequence. */
static void on_done(struct queued_post *post, const struct failure *failure)
{
    struct streamable *self = streamable_of(&post->queue->transport);
    if (failure == NULL)
        body_end(&post->body);
    if (resume_later(self, post))
        return;
    struct failure end;
    if (failure != NULL && failure->kind != FAILURE_DENIED)
        end = *failure;
    else if (failure != NULL || !body_is_success(&post->body))
        end = failure_of_error_status(self, post, failure);
    else
        end = failure_of(FAILURE_BAD,
                         "the upstream's reply (HTTP status %d) holds no JSON-RPC response",
                         post->body.status);
    end.reconnect_ms = body_reconnect_ms(&post->body);
    inbox_add_end(self->queue.inbox, post->id, end);
    queued_post_free(post, 0);
}

static void streamable_end(struct transport *transport, uint64_t id, bool answered)
{
    struct queued_post *post = post_queue_find(&streamable_of(transport)->queue, id);
    if (post != NULL)
        queued_post_free(post, answered ? POST_GRACE_MS : 0);
}

static void delete_session(struct streamable *self)
{
    struct buf headers = {0};
    add_common_headers(&headers, self);
    struct fetch_plan plan = {
        "DELETE",           self->queue.url,    self->queue.identity,
        buf_span(&headers), .repeatable = true, .cookies = self->queue.cookies};
    fetch_abandon(fetch_start(self->queue.upstream, &plan, NULL, NULL), POST_GRACE_MS);
    buf_free(&headers);
}

static void streamable_close(struct transport *transport)
{
    struct streamable *self = streamable_of(transport);
    if (self->session_id != NULL && !self->forgotten)
        delete_session(self);
    post_queue_free(&self->queue);
    free(self->session_id);
    free(self);
}

static struct transport *streamable_open(struct upstream_context *upstream, struct span identity,
                                         struct inbox *inbox, struct failure *failure)
{
    (void)failure;
    struct streamable *self = xcalloc(1, sizeof *self);
    self->queue = (struct post_queue){{&streamable_transport},       upstream, identity, inbox,
                                      xstrdup(upstream->config.url), on_head,  on_done};
    TAILQ_INIT(&self->queue.posts);
    return &self->queue.transport;
}

const struct transport_type streamable_transport = {
    .name = "Streamable HTTP",
    .open = streamable_open,
    .send = streamable_send,
    .close = streamable_close,
    .end = streamable_end,
    .listen = streamable_listen,
};
