/* Reads a connection's requests, and hands each to the handler. */
#include "base/memory.h"
#include "proxy/http/conn.h"
#include "proxy/loop/timer.h"

enum {
    INPUT_HIGH = 64 << 10,    /* reading stops while more than this is unparsed */
    BACKLOG_HIGH = 256 << 10, /* no further request is served while more than this is unsent */
    PARTIAL_SMALL = 8 << 10,  /* an unfinished request this small is kept even past max_memory */
};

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
    conn_charge_input(c);
    if (c->charged > PARTIAL_SMALL && memory_used() - c->charged > memory_limit())
        return false;
    return memory_has_room_beside(c->charged, r->state == HTTP_IN_BODY ? expected : 0);
}

void conn_advance(struct conn *c)
{
    const struct http_handler *handler = &c->server->handler;
    struct exchange *x = c->exchange;
    if (c->is_surplus) {
        refuse_for_now(c, "there are more connections than max_connections allows");
        return;
    }
    if (x->request.state == HTTP_REFUSED) {
        conn_refuse(c, x->request.status, x->request.why);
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
            conn_begin_exchange(c);
        input = http_request_feed(&c->exchange->request, input);
        conn_advance(c);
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
        if (conn_probe(c) && !c->server->is_probing) {
            c->server->is_probing = true;
            timer_start(c->server->sweeper, CONN_PROBE_MS);
        }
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
    conn_charge_input(c);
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
            conn_enter(c, CONN_IDLE, c->is_surplus ? CONN_LINGER_MS : c->server->idle_timeout_ms);
        if (result == TLS_DATA)
            on_text(c, text);
    }
    conn_flush_tls(c);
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
        conn_begin_exchange(c);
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

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct http_server *server = ((struct conn *)handle->data)->server;
    *buffer = uv_buf_init(server->read_buffer, sizeof server->read_buffer);
}

void conn_keep_reading(struct conn *c)
{
    if (!c->has_eof)
        uv_read_start(&c->socket.stream, on_alloc, on_read);
}

static void resume(struct conn *c)
{
    struct buf waiting = c->input;
    c->input = (struct buf){0};
    buf_add(&c->input, consume(c, buf_span(&waiting)));
    buf_free(&waiting);
    conn_charge_input(c);
    if (c->has_eof)
        handle_eof(c);
    else if (c->state != CONN_CLOSING && c->input.n <= INPUT_HIGH)
        conn_keep_reading(c);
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

void conn_resume_soon(struct conn *c)
{
    if (c->is_consuming || c->is_resumable || !wants_input(c) || (c->input.n == 0 && !c->has_eof))
        return;
    c->is_resumable = true;
    TAILQ_INSERT_TAIL(&c->server->resumable, c, resumable_link);
    uv_idle_start(&c->server->resumer, on_resumer);
}
