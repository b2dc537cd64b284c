#include "proxy/http/conn.h"

#include "base/log.h"
#include "base/memory.h"
#include "proxy/loop/timer.h"

enum {
    INPUT_HIGH = 64 << 10,    /* reading stops while more than this is unparsed */
    BACKLOG_HIGH = 256 << 10, /* no further request is served while more than this is unsent */
    PARTIAL_SMALL = 8 << 10,  /* an unfinished request this small is kept even past max_memory */
    USUAL_HEADERS = 512,      /* of a reply */
    LINGER_MS = 5000,
};

static void on_read(uv_stream_t *stream, ssize_t n, const uv_buf_t *buffer);

static void enter(struct conn *c, enum conn_state state, uint64_t within_ms)
{
    c->state = state;
    c->deadline_ms = loop_now_ms() + within_ms;
}

/* Brings the charge for unfinished and unparsed requests up to date. */
static void charge_input(struct conn *c)
{
    const struct exchange *x = c->exchange;
    memory_recharge(&c->charged,
                    c->input.n + (x != NULL ? x->request.head.n + x->request.body.n : 0));
}

static void exchange_new(struct conn *c)
{
    struct exchange *x = c->exchange =
        c->server->spare != NULL ? c->server->spare : xmalloc(sizeof *x);
    c->server->spare = NULL;
    memset(x, 0, offsetof(struct exchange, request));
    buf_room(&x->headers, USUAL_HEADERS);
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
    free(c->server->spare);
    c->server->spare = c->exchange;
    c->exchange = NULL;
    charge_input(c);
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
    charge_input(c);
    tls_free(c->tls);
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

/* Sends what TLS itself has to say. If a write is under way, this runs again after it. */
static void flush_tls(struct conn *c)
{
    if (c->tls != NULL && tls_has_output(c->tls) && output_is_idle(&c->output))
        conn_send(c, SPAN_NONE, NULL, SPAN_NONE);
}

static void shut_down_once_sent(struct conn *c)
{
    if (c->tls != NULL && output_is_idle(&c->output)) {
        tls_close(c->tls);
        flush_tls(c);
    }
    if (c->state == CONN_LINGERING && c->shutdown.handle == NULL && output_is_idle(&c->output) &&
        uv_shutdown(&c->shutdown, &c->socket.stream, on_shut_down) < 0)
        conn_close(c, "the client has gone");
}

void conn_linger(struct conn *c)
{
    outbox_flush(&c->server->outbox);
    if (c->state == CONN_CLOSING)
        return;
    enter(c, CONN_LINGERING, LINGER_MS);
    keep_reading(c);
    shut_down_once_sent(c);
}

/* Reading */

void conn_refuse(struct conn *c, int status, const char *why)
{
    c->state = CONN_SERVING;
    c->exchange->request.keep_alive = false;
    c->server->handler.refuse(c->server->handler.context, c->exchange, status, why);
}

static void refuse_for_now(struct conn *c, const char *why)
{
    c->exchange->retry_soon = true;
    conn_refuse(c, 503, why);
}

/* Whether the rest of the request may be read. llhttp counts down what Content-Length promised. */
static bool has_room_for_rest(struct conn *c)
{
    const struct http_request *r = &c->exchange->request;
    size_t expected = r->parser.flags & F_CONTENT_LENGTH ? r->parser.content_length : 0;
    charge_input(c);
    if (c->charged > PARTIAL_SMALL && memory_used() - c->charged > memory_limit())
        return false;
    return memory_has_room_beside(c->charged, r->state == HTTP_IN_BODY ? expected : 0);
}

/* Acts on as much of the request as has come. */
static void advance(struct conn *c)
{
    const struct http_handler *handler = &c->server->handler;
    struct exchange *x = c->exchange;
    if (c->is_surplus) {
        refuse_for_now(c, "there are more connections than max_connections allows");
        return;
    }
    if (x->request.state == HTTP_REFUSED) {
        conn_refuse(c, x->request.refusal, x->request.fault);
        return;
    }
    if (x->request.state != HTTP_COMPLETE && !has_room_for_rest(c)) {
        refuse_for_now(c, MEMORY_REFUSAL);
        return;
    }
    if (x->request.state == HTTP_IN_HEAD)
        return;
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
    if (c->state != CONN_IDLE)
        return c->state == CONN_READING;
    size_t queued = output_queued(&c->output);
    return queued == 0 || (queued <= BACKLOG_HIGH && !memory_is_full());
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
    case CONN_HANDSHAKING:
        conn_close(c, "the client left during the TLS handshake");
        break;
    case CONN_IDLE:
        if (c->input.n == 0)
            conn_linger(c);
        break;
    case CONN_READING:
        conn_refuse(c, 400, "the request ended before it was complete");
        break;
    case CONN_SERVING:
        if (c->exchange->aborts_on_eof || c->exchange->is_streaming)
            conn_close(c, "the client has gone");
        break;
    case CONN_LINGERING:
        if (output_is_idle(&c->output))
            conn_close(c, "the last reply is sent");
        break;
    case CONN_CLOSING:
        break;
    }
}

static void on_eof(struct conn *c)
{
    outbox_flush(&c->server->outbox);
    uv_read_stop(&c->socket.stream);
    c->has_eof = true;
    handle_eof(c);
}

static void on_text(struct conn *c, struct span input)
{
    buf_add(&c->input, c->input.n == 0 ? consume(c, input) : input);
    charge_input(c);
    if (c->input.n > INPUT_HIGH)
        uv_read_stop(&c->socket.stream);
}

static bool is_ending(const struct conn *c)
{
    return c->state == CONN_LINGERING || c->state == CONN_CLOSING;
}

static void on_ciphertext(struct conn *c, struct span input)
{
    enum tls_result result = TLS_DATA;
    struct span text;
    while (result == TLS_DATA && !is_ending(c)) {
        result = tls_decrypt(c->tls, &input, c->server->decrypted, &text);
        if (c->state == CONN_HANDSHAKING && tls_is_established(c->tls))
            enter(c, CONN_IDLE, c->is_surplus ? LINGER_MS : c->server->idle_timeout_ms);
        if (result == TLS_DATA)
            on_text(c, text);
    }
    flush_tls(c);
    if (result == TLS_FAILED)
        conn_close(c, text.p);
    else if (result == TLS_CLOSED)
        on_eof(c);
}

static bool encrypt_slice(struct output *output, const struct piece *pieces, size_t count,
                          struct buf *out)
{
    return tls_encrypt(CONTAINER_OF(output, struct conn, output)->tls, pieces, count, out);
}

static void on_first_bytes(struct conn *c, struct span input)
{
    if (tls_is_first_byte(input.p[0])) {
        c->tls = tls_new(c->server->tls);
        c->output.encode = encrypt_slice;
        on_ciphertext(c, input);
    } else {
        exchange_new(c);
        http_request_feed(&c->exchange->request, input); /* the path decides the error's form */
        conn_refuse(c, 400, "this port speaks TLS: use https:// in place of http://");
    }
}

static void on_read(uv_stream_t *stream, ssize_t n, const uv_buf_t *buffer)
{
    struct conn *c = stream->data;
    struct span input = {buffer->base, (size_t)n};
    if (n == UV_EOF)
        on_eof(c);
    else if (n < 0)
        conn_close(c, uv_strerror((int)n));
    else if (n == 0 || c->state == CONN_LINGERING)
        return;
    else if (c->tls != NULL)
        on_ciphertext(c, input);
    else if (c->state == CONN_HANDSHAKING)
        on_first_bytes(c, input);
    else
        on_text(c, input);
}

static void resume(struct conn *c)
{
    struct buf waiting = c->input;
    c->input = (struct buf){0};
    buf_add(&c->input, consume(c, buf_span(&waiting)));
    buf_free(&waiting);
    charge_input(c);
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
    flush_tls(c);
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
        conn_linger(c);
    }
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
    } else if (server->tls != NULL) {
        enter(c, CONN_HANDSHAKING, server->request_timeout_ms);
        keep_reading(c);
    } else if (c->is_surplus) {
        exchange_new(c);
        advance(c);
    } else {
        keep_reading(c);
    }
}
