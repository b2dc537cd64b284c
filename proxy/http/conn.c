#include "proxy/http/conn.h"

#include <assert.h>

#include "base/log.h"
#include "base/memory.h"
#include "proxy/loop/timer.h"

enum { USUAL_HEADERS = 512 /* of a reply */ };

void conn_enter(struct conn *c, enum conn_state state, uint64_t within_ms)
{
    assert(c->state != CONN_CLOSING && state != CONN_CLOSING); /* conn_close() alone enters it */
    c->state = state;
    c->deadline_ms = loop_now_ms() + within_ms;
}

void conn_charge_input(struct conn *c)
{
    const struct exchange *x = c->exchange;
    memory_recharge(&c->charged,
                    c->input.n + (x != NULL ? x->request.head.n + x->request.body.n : 0));
}

void conn_begin_exchange(struct conn *c)
{
    assert(c->exchange == NULL);
    struct exchange *x = c->exchange =
        c->server->spare != NULL ? c->server->spare : xmalloc(sizeof *x);
    c->server->spare = NULL;
    memset(x, 0, offsetof(struct exchange, request));
    buf_room(&x->headers, USUAL_HEADERS);
    x->conn = c;
    x->is_local_socket = c->socket.handle.type == UV_NAMED_PIPE;
    http_request_init(&x->request, c->server->max_request);
    c->is_admitted = false;
    conn_enter(c, CONN_READING, c->server->request_timeout_ms);
}

static void exchange_free(struct conn *c)
{
    http_request_free(&c->exchange->request);
    buf_free(&c->exchange->headers);
    free(c->server->spare);
    c->server->spare = c->exchange;
    c->exchange = NULL;
    conn_charge_input(c);
}

/* The outbox */

void outbox_flush(struct outbox *outbox)
{
    size_t count = outbox->count;
    const char *bytes = outbox->bytes;
    outbox->count = outbox->size = 0;
    for (const struct held_reply *l = outbox->replies; l < outbox->replies + count; l++) {
        struct span reply = {bytes, l->size};
        bytes += l->size;
        if (uv_is_closing((uv_handle_t *)l->output->stream))
            continue;
        int error = output_send(l->output, reply, NULL, SPAN_NONE);
        if (error < 0)
            l->output->on_written(l->output, error);
    }
}

/* Takes a reply, unless it is too large. Only while the loop polls, or before outbox_flush(). */
static bool outbox_add(struct outbox *outbox, struct output *output, struct span head,
                       const struct rope *body)
{
    size_t size = head.n + rope_size(body);
    if (size > OUTBOX_REPLY_MAX)
        return false;
    if (outbox->count == OUTBOX_SLOTS)
        outbox_flush(outbox);

    struct piece pieces[ROPE_PIECES];
    char *to = mempcpy(outbox->bytes + outbox->size, head.p, head.n);
    for (size_t i = 0, count = rope_pieces(body, pieces); i < count; i++)
        to = mempcpy(to, pieces[i].bytes.p, pieces[i].bytes.n);
    outbox->size += size;
    outbox->replies[outbox->count++] = (struct held_reply){output, size};
    return true;
}

static void on_turn_end(uv_check_t *handle)
{
    outbox_flush(CONTAINER_OF(handle, struct outbox, turn_end));
}

void outbox_init(struct outbox *outbox)
{
    uv_check_init(uv_default_loop(), &outbox->turn_end);
    uv_check_start(&outbox->turn_end, on_turn_end);
}

void outbox_close(struct outbox *outbox)
{
    uv_close((uv_handle_t *)&outbox->turn_end, NULL);
}

/* Closing */

static void on_closed(uv_handle_t *handle)
{
    struct conn *c = handle->data;
    assert(c->state == CONN_CLOSING);
    if (c->exchange != NULL && c->exchange->on_abort != NULL)
        c->exchange->on_abort(c->exchange->context);
    if (c->exchange != NULL)
        exchange_free(c);
    TAILQ_REMOVE(&c->server->conns, c, link);
    c->server->conn_count--;
    c->server->surplus_count -= c->is_surplus;
    buf_free(&c->input);
    conn_charge_input(c);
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

static void on_shut_down(uv_shutdown_t *request, int status)
{
    struct conn *c = CONTAINER_OF(request, struct conn, shutdown);
    if (status < 0 || c->has_eof)
        conn_close(c, "the last reply is sent");
    else
        c->deadline_ms = loop_now_ms() + CONN_LINGER_MS;
}

void conn_flush_tls(struct conn *c)
{
    if (c->tls != NULL && tls_has_output(c->tls) && output_is_idle(&c->output))
        conn_send(c, SPAN_NONE, NULL, SPAN_NONE);
}

static void shut_down_once_sent(struct conn *c)
{
    if (c->tls != NULL && output_is_idle(&c->output)) {
        tls_close(c->tls);
        conn_flush_tls(c);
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
    conn_enter(c, CONN_LINGERING, CONN_LINGER_MS);
    conn_keep_reading(c);
    shut_down_once_sent(c);
}

/* Writing */

void conn_refuse(struct conn *c, int status, const char *why)
{
    assert(c->exchange != NULL && status >= 400);
    c->state = CONN_SERVING;
    c->exchange->request.keep_alive = false;
    c->server->handler.refuse(c->server->handler.context, c->exchange, status, why);
}

static void on_written(struct output *output, int status)
{
    struct conn *c = CONTAINER_OF(output, struct conn, output);
    if (status < 0)
        conn_close(c, uv_strerror(status));
    else if (c->state == CONN_LINGERING)
        shut_down_once_sent(c);
    else
        conn_resume_soon(c);
    conn_flush_tls(c);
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
    assert(c->exchange != NULL);
    bool stays_open = conn_stays_open(c);
    exchange_free(c);
    if (c->state == CONN_CLOSING)
        return;
    if (stays_open) {
        conn_enter(c, CONN_IDLE, c->server->idle_timeout_ms);
        conn_resume_soon(c);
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
    conn_enter(c, CONN_IDLE, server->idle_timeout_ms);

    if (uv_accept(listener, &c->socket.stream) < 0 ||
        (c->is_surplus && server->surplus_count > server->max_surplus)) {
        conn_close(c, "not accepted");
    } else if (server->tls != NULL) {
        conn_enter(c, CONN_HANDSHAKING, server->request_timeout_ms);
        conn_keep_reading(c);
    } else if (c->is_surplus) {
        conn_begin_exchange(c);
        conn_advance(c);
    } else {
        conn_keep_reading(c);
    }
}
