#include "proxy/http/conn.h"

#include "base/log.h"
#include "proxy/loop/timer.h"

enum {
    INPUT_HIGH = 64 << 10,    /* reading stops while more than this is unparsed */
    BACKLOG_HIGH = 256 << 10, /* no further request is served while more than this is unsent */
    LINGER_MS = 5000,
};

static void on_read(uv_stream_t *stream, ssize_t n, const uv_buf_t *buffer);

static void enter(struct conn *c, enum conn_state state, uint64_t within_ms)
{
    c->state = state;
    c->deadline_ms = loop_now_ms() + within_ms;
}

static void exchange_new(struct conn *c)
{
    struct exchange *x = c->exchange = xmalloc(sizeof *x);
    memset(x, 0, offsetof(struct exchange, request));
    x->conn = c;
    x->is_local_socket = c->socket.handle.type == UV_NAMED_PIPE;
    http_request_init(&x->request, c->server->max_request);
    c->is_admitted = false;
    enter(c, CONN_READING, c->server->request_timeout_ms);
}

static void exchange_free(struct conn *c)
{
    http_request_free(&c->exchange->request);
    buf_free(&c->exchange->headers);
    free(c->exchange);
    c->exchange = NULL;
}

/* Closing */

static void on_closed(uv_handle_t *handle)
{
    struct conn *c = handle->data;
    if (c->exchange != NULL && c->exchange->on_abort != NULL)
        c->exchange->on_abort(c->exchange->context);
    if (c->exchange != NULL)
        exchange_free(c);
    TAILQ_REMOVE(&c->server->conns, c, link);
    c->server->conn_count--;
    c->server->surplus_count -= c->is_surplus;
    buf_free(&c->input);
    free(c);
}

void conn_close(struct conn *c, const char *why)
{
    if (c->state == CONN_CLOSING)
        return;
    log_debug("connection closed: %s", why);
    c->state = CONN_CLOSING;
    if (c->is_resumable)
        TAILQ_REMOVE(&c->server->resumable, c, resumable_link);
    uv_close(&c->socket.handle, on_closed);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct http_server *server = ((struct conn *)handle->data)->server;
    *buffer = uv_buf_init(server->read_buffer, sizeof server->read_buffer);
}

static void keep_reading(struct conn *c)
{
    if (!c->has_eof)
        uv_read_start(&c->socket.stream, on_alloc, on_read);
}

static void on_shut_down(uv_shutdown_t *request, int status)
{
    struct conn *c = CONTAINER_OF(request, struct conn, shutdown);
    if (status < 0 || c->has_eof)
        conn_close(c, "the last reply is sent");
    else
        c->deadline_ms = loop_now_ms() + LINGER_MS;
}

static void shut_down_once_sent(struct conn *c)
{
    if (c->shutdown.handle == NULL && output_queued(&c->output) == 0 &&
        uv_shutdown(&c->shutdown, &c->socket.stream, on_shut_down) < 0)
        conn_close(c, "the client has gone");
}

static void linger(struct conn *c)
{
    outbox_flush(&c->server->outbox);
    if (c->state == CONN_CLOSING)
        return;
    enter(c, CONN_LINGERING, LINGER_MS);
    keep_reading(c);
    shut_down_once_sent(c);
}

/* Reading */

static void refuse(struct conn *c, int status, const char *why)
{
    c->state = CONN_SERVING;
    c->exchange->request.keep_alive = false;
    c->server->handler.refuse(c->server->handler.context, c->exchange, status, why);
}

/* Acts on as much of the request as has come. */
static void advance(struct conn *c)
{
    const struct http_handler *handler = &c->server->handler;
    struct exchange *x = c->exchange;
    if (x->request.state == HTTP_IN_HEAD)
        return;
    if (x->request.state == HTTP_REFUSED) {
        refuse(c, x->request.refusal, x->request.fault);
        return;
    }
    if (!c->is_admitted) {
        if (!handler->admit(handler->context, x))
            return;
        c->is_admitted = true;
        if (x->request.expects_continue && x->request.state == HTTP_IN_BODY)
            conn_send(c, SPAN("HTTP/1.1 100 Continue\r\n\r\n"), NULL, SPAN_NONE);
    }
    if (x->request.state == HTTP_COMPLETE && c->state == CONN_READING) {
        c->state = CONN_SERVING;
        handler->serve(handler->context, x);
    }
}

static bool wants_input(const struct conn *c)
{
    return c->state == CONN_READING ||
           (c->state == CONN_IDLE && output_queued(&c->output) <= BACKLOG_HIGH);
}

/* Serves requests until one has to wait, and returns the input that is left. */
static struct span consume(struct conn *c, struct span input)
{
    c->is_consuming = true;
    while (input.n > 0 && wants_input(c)) {
        if (c->state == CONN_IDLE && (input.p[0] == '\r' || input.p[0] == '\n')) {
            input = span_after(input, 1);
            continue;
        }
        if (c->state == CONN_IDLE)
            exchange_new(c);
        input = http_request_feed(&c->exchange->request, input);
        advance(c);
    }
    c->is_consuming = false;
    return c->state == CONN_LINGERING ? SPAN_NONE : input;
}

/* The client has closed its side: closes ours too, unless a reply is still owed. */
static void handle_eof(struct conn *c)
{
    switch (c->state) {
    case CONN_IDLE:
        if (c->input.n == 0)
            linger(c);
        break;
    case CONN_READING:
        refuse(c, 400, "the request ended before it was complete");
        break;
    case CONN_SERVING:
        if (c->exchange->aborts_on_eof || c->exchange->is_streaming)
            conn_close(c, "the client has gone");
        break;
    case CONN_LINGERING:
        if (output_queued(&c->output) == 0)
            conn_close(c, "the last reply is sent");
        break;
    case CONN_CLOSING:
        break;
    }
}

static void on_read(uv_stream_t *stream, ssize_t n, const uv_buf_t *buffer)
{
    struct conn *c = stream->data;
    if (n == UV_EOF) {
        outbox_flush(&c->server->outbox);
        c->has_eof = true;
        handle_eof(c);
    } else if (n < 0) {
        conn_close(c, uv_strerror((int)n));
    } else if (c->state != CONN_LINGERING) {
        struct span input = {buffer->base, (size_t)n};
        buf_add(&c->input, c->input.n == 0 ? consume(c, input) : input);
        if (c->input.n > INPUT_HIGH)
            uv_read_stop(stream);
    }
}

static void resume(struct conn *c)
{
    struct buf waiting = c->input;
    c->input = (struct buf){0};
    buf_add(&c->input, consume(c, buf_span(&waiting)));
    buf_free(&waiting);
    if (c->has_eof)
        handle_eof(c);
    else if (c->state != CONN_CLOSING && c->input.n <= INPUT_HIGH)
        keep_reading(c);
}

static void on_resumer(uv_idle_t *handle)
{
    struct http_server *server = CONTAINER_OF(handle, struct http_server, resumer);
    for (struct conn *c; (c = TAILQ_FIRST(&server->resumable)) != NULL;) {
        TAILQ_REMOVE(&server->resumable, c, resumable_link);
        c->is_resumable = false;
        resume(c);
    }
    outbox_flush(&server->outbox);
    uv_idle_stop(handle);
}

static void resume_soon(struct conn *c)
{
    if (c->is_consuming || c->is_resumable || !wants_input(c) || (c->input.n == 0 && !c->has_eof))
        return;
    c->is_resumable = true;
    TAILQ_INSERT_TAIL(&c->server->resumable, c, resumable_link);
    uv_idle_start(&c->server->resumer, on_resumer);
}

/* Writing */

static void on_written(struct output *output, int status)
{
    struct conn *c = CONTAINER_OF(output, struct conn, output);
    if (status < 0)
        conn_close(c, uv_strerror(status));
    else if (c->state == CONN_LINGERING)
        shut_down_once_sent(c);
    else
        resume_soon(c);
}

void conn_send(struct conn *c, struct span head, const struct rope *body, struct span tail)
{
    struct outbox *outbox = &c->server->outbox;
    if (c->is_consuming && body != NULL && tail.n == 0 &&
        outbox_add(outbox, &c->output, head, body))
        return;
    outbox_flush(outbox);
    int error = c->state == CONN_CLOSING ? 0 : output_send(&c->output, head, body, tail);
    if (error < 0)
        conn_close(c, uv_strerror(error));
}

bool conn_stays_open(const struct conn *c)
{
    const struct http_request *request = &c->exchange->request;
    return request->keep_alive && request->state == HTTP_COMPLETE && !c->server->is_draining;
}

void conn_end_exchange(struct conn *c)
{
    bool stays_open = conn_stays_open(c);
    exchange_free(c);
    if (c->state == CONN_CLOSING)
        return;
    if (stays_open) {
        enter(c, CONN_IDLE, c->server->idle_timeout_ms);
        resume_soon(c);
    } else {
        linger(c);
    }
}

/* Timeouts */

static bool has_stalled(struct conn *c, uint64_t now_ms)
{
    uint64_t flushed = c->output.offered - output_queued(&c->output);
    if (flushed != c->flushed || c->flushed_at_ms == 0) {
        c->flushed = flushed;
        c->flushed_at_ms = now_ms;
    }
    return now_ms - c->flushed_at_ms > c->server->request_timeout_ms;
}

void conn_sweep(struct conn *c, uint64_t now_ms)
{
    if (output_queued(&c->output) > 0) {
        if (has_stalled(c, now_ms))
            conn_close(c, "the client has stopped reading");
        return;
    }
    c->flushed_at_ms = 0;
    if (c->state == CONN_IDLE && c->server->is_draining)
        conn_close(c, "shutting down");
    if (now_ms < c->deadline_ms)
        return;
    if (c->state == CONN_READING)
        refuse(c, 408, "the request took longer to send than request_timeout allows");
    else if (c->state != CONN_SERVING)
        conn_close(c, "idle");
    else if (c->exchange->on_silence != NULL)
        c->exchange->on_silence(c->exchange);
}

void conn_accept(struct http_server *server, uv_stream_t *listener)
{
    struct conn *c = xcalloc(1, sizeof *c);
    if (listener->type == UV_TCP) {
        uv_tcp_init(listener->loop, &c->socket.tcp);
        uv_tcp_nodelay(&c->socket.tcp, true);
    } else {
        uv_pipe_init(listener->loop, &c->socket.pipe, false);
    }
    c->socket.handle.data = c;
    c->output =
        (struct output){.stream = &c->socket.stream, .is_socket = true, .on_written = on_written};
    c->server = server;
    c->is_surplus = server->conn_count - server->surplus_count >= server->max_connections;
    server->surplus_count += c->is_surplus;
    server->conn_count++;
    TAILQ_INSERT_TAIL(&server->conns, c, link);
    enter(c, CONN_IDLE, server->idle_timeout_ms);

    if (uv_accept(listener, &c->socket.stream) < 0 ||
        (c->is_surplus && server->surplus_count > server->max_surplus)) {
        conn_close(c, "not accepted");
    } else if (c->is_surplus) {
        exchange_new(c);
        buf_add_string(&c->exchange->headers, "Retry-After: 1\r\n");
        refuse(c, 503, "there are more connections than max_connections allows");
    } else {
        keep_reading(c);
    }
}
