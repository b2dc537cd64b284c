#include "proxy/http/exchange.h"

#include <assert.h>
#include <poll.h>

#include "base/log.h"
#include "base/memory.h"
#include "proxy/http/conn.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

#define STATUS_LINE_START "HTTP/1.1 "

enum {
    KEEP_ALIVE_MS = 8000, /* with the sweep's second, safely within the ten that are promised */
    EVENTS_BACKLOG_MAX = 16 << 20, /* of copied bytes; answers are shared, and counted apart */
};

static const struct {
    int status;
    const char *reason;
} reasons[] = {
    {202, "Accepted"},
    {204, "No Content"},
    {304, "Not Modified"},
    {400, "Bad Request"},
    {401, "Unauthorized"},
    {403, "Forbidden"},
    {404, "Not Found"},
    {405, "Method Not Allowed"},
    {406, "Not Acceptable"},
    {408, "Request Timeout"},
    {410, "Gone"},
    {413, "Content Too Large"},
    {415, "Unsupported Media Type"},
    {417, "Expectation Failed"},
    {422, "Unprocessable Content"},
    {429, "Too Many Requests"},
    {431, "Request Header Fields Too Large"},
    {500, "Internal Server Error"},
    {502, "Bad Gateway"},
    {503, "Service Unavailable"},
    {504, "Gateway Timeout"},
    {505, "HTTP Version Not Supported"},
};

static const char *reason_of(int status)
{
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "Error";
}

static const char *date_line(struct http_server *server)
{
    time_t now = time(NULL);
    struct tm utc;
    if (now != server->date_time)
        strftime(server->date, sizeof server->date, "Date: %a, %d %b %Y %T GMT\r\n",
                 gmtime_r(&now, &utc));
    server->date_time = now;
    return server->date;
}

bool http_peer_is_local(const struct exchange *x)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = {.v6 = {0}};
    if (x->is_local_socket)
        return true;
    uv_tcp_getpeername(&x->conn->socket.tcp, &peer.any, &(int){sizeof peer});
    if (peer.any.sa_family == AF_INET)
        return ntohl(peer.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    const struct in6_addr *v6 = &peer.v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(v6) ||
           (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
}

static char without_control(char c)
{
    return (char)((unsigned char)c < ' ' || c == 0x7f ? ' ' : c);
}

/* Compilers make a few vector instructions of the inner loop, since its length is fixed. */
static void blank_out_controls(char *text, size_t size)
{
    enum { STEP = 16 };
    for (; size >= STEP; size -= STEP, text += STEP)
        for (size_t i = 0; i < STEP; i++)
            text[i] = without_control(text[i]);
    for (size_t i = 0; i < size; i++)
        text[i] = without_control(text[i]);
}

void http_add_header(struct exchange *x, const char *name, struct span value)
{
    buf_add_string(&x->headers, name);
    buf_add(&x->headers, SPAN(": "));
    buf_add(&x->headers, value);
    blank_out_controls(x->headers.p + x->headers.n - value.n, value.n);
    buf_add(&x->headers, SPAN("\r\n"));
}

/* All of the head but its framing and the blank line. */
static struct buf *start_head(struct exchange *x, int status, const char *type)
{
    struct buf *head = &x->conn->server->head;
    head->n = 0;
    if (status == 200)
        buf_add(head, span_after(SPAN(STATUS_LINE_START "200 OK\r\n"), x->probes));
    else
        buf_printf(head, "%s%d %s\r\n", &STATUS_LINE_START[x->probes], status, reason_of(status));
    buf_add_string(head, date_line(x->conn->server));
    if (type != NULL) {
        buf_add(head, SPAN("Content-Type: "));
        buf_add_string(head, type);
        buf_add(head, SPAN("\r\n"));
    }
    buf_add(head, buf_span(&x->headers));
    if (x->retry_soon)
        buf_add(head, SPAN("Retry-After: 1\r\n"));
    if (!conn_stays_open(x->conn))
        buf_add(head, SPAN("Connection: close\r\n"));
    else if (x->request.is_http10)
        buf_add(head, SPAN("Connection: keep-alive\r\n"));
    return head;
}

void http_reply(struct exchange *x, int status, const char *type, const struct rope *body)
{
    assert(x->conn->exchange == x && !x->is_streaming);
    struct buf *head = start_head(x, status, type);
    bool may_have_body = status != 204 && status != 304;
    if (may_have_body) {
        buf_add(head, SPAN("Content-Length: "));
        buf_add_uint(head, body != NULL ? rope_size(body) : 0);
        buf_add(head, SPAN("\r\n"));
    }
    buf_add(head, SPAN("\r\n"));
    bool sends_body = may_have_body && x->request.method != HTTP_HEAD;
    conn_send(x->conn, buf_span(head), sends_body ? body : NULL, SPAN_NONE);
    conn_end_exchange(x->conn);
}

void http_reply_text(struct exchange *x, int status, const char *type, struct span body)
{
    struct rope rope = {0};
    rope_refer(&rope, body, NULL);
    http_reply(x, status, type, &rope);
    rope_free(&rope);
}

struct later_reply {
    struct exchange *x; /* NULL once the client has gone */
    const char *type;
    void (*write)(void *context, struct buf *body);
    void (*release)(void *context);
    void *context;
    struct blob *body;
};

static void write_later_reply(void *context)
{
    struct later_reply *reply = context;
    struct buf body = {0};
    reply->write(reply->context, &body);
    reply->body = blob_take(&body);
}

static void send_later_reply(void *context)
{
    struct later_reply *reply = context;
    if (reply->x != NULL) {
        struct rope body = {0};
        rope_refer(&body, reply->body->bytes, reply->body);
        http_reply(reply->x, 200, reply->type, &body);
        rope_free(&body);
    }
    reply->release(reply->context);
    blob_unref(reply->body);
    free(reply);
}

static void abort_later_reply(void *context)
{
    ((struct later_reply *)context)->x = NULL;
}

void http_reply_later(struct exchange *x, const char *type, size_t size,
                      void (*write)(void *context, struct buf *body),
                      void (*release)(void *context), void *context)
{
    struct later_reply *reply = xmalloc(sizeof *reply);
    *reply = (struct later_reply){x, type, write, release, context};
    x->on_abort = abort_later_reply;
    x->context = reply;
    work_run(size, write_later_reply, send_later_reply, reply);
}

/* Event streams are chunked, except in HTTP/1.0, where closing the connection ends them. */

/* Sends a block of the stream: `opening`, then `rest` on the same line, then a blank line. */
static void send_block(struct exchange *x, struct span opening, const struct rope *rest)
{
    assert(x->is_streaming);
    struct buf *head = &x->conn->server->head;
    head->n = 0;
    if (!x->request.is_http10)
        buf_printf(head, "%zx\r\n", opening.n + (rest != NULL ? rope_size(rest) : 0) + 2);
    buf_add(head, opening);
    conn_send(x->conn, buf_span(head), rest,
              x->request.is_http10 ? SPAN("\n\n") : SPAN("\n\n\r\n"));
    x->conn->deadline_ms = loop_now_ms() + KEEP_ALIVE_MS;
}

void http_stream_keep_alive(struct exchange *x)
{
    send_block(x, SPAN(": keep-alive"), NULL);
}

void http_on_silence(struct exchange *x, void (*on_silence)(struct exchange *x))
{
    x->on_silence = on_silence;
    x->conn->deadline_ms = loop_now_ms() + KEEP_ALIVE_MS;
}

void http_stream_begin(struct exchange *x)
{
    assert(x->conn->exchange == x && !x->is_streaming);
    x->is_streaming = true;
    x->request.keep_alive &= !x->request.is_http10;
    struct buf *head = start_head(x, 200, "text/event-stream");
    buf_add_string(head, "Cache-Control: no-cache, no-transform\r\nX-Accel-Buffering: no\r\n");
    buf_add_string(head, x->request.is_http10 ? "\r\n" : "Transfer-Encoding: chunked\r\n\r\n");
    conn_send(x->conn, buf_span(head), NULL, SPAN_NONE);
    http_on_silence(x, http_stream_keep_alive);
}

void http_stream_send(struct exchange *x, const char *event, const struct rope *line)
{
    struct conn *c = x->conn;
    if (c->state == CONN_CLOSING)
        return;
    if (c->output.copied > EVENTS_BACKLOG_MAX || !memory_has_room_beside(c->output.copied, 0) ||
        output_queued(&c->output) > c->server->max_backlog) {
        log_warning("dropped a client that reads its event stream too slowly");
        conn_close(c, "too slow");
        return;
    }
    char *opening = xformat("event: %s\ndata: ", event);
    send_block(x, span_of(opening), line);
    free(opening);
}

void http_stream_end(struct exchange *x)
{
    assert(x->is_streaming);
    if (!x->request.is_http10)
        conn_send(x->conn, SPAN("0\r\n\r\n"), NULL, SPAN_NONE);
    conn_end_exchange(x->conn);
}

bool conn_probe(struct conn *c)
{
    struct exchange *x = c->exchange;
    bool has_probes_left = x->probes < strlen(STATUS_LINE_START);
    if (has_probes_left && x->is_streaming)
        http_stream_keep_alive(x);
    else if (has_probes_left)
        conn_send(c, (struct span){&STATUS_LINE_START[x->probes], 1}, NULL, SPAN_NONE);
    x->probes += has_probes_left;

    struct pollfd socket = {.fd = -1}; /* with no events, it reports only an error or a hang-up */
    uv_fileno(&c->socket.handle, &socket.fd);
    if (poll(&socket, 1, 0) > 0)
        conn_close(c, "the client has gone");
    return has_probes_left && c->state != CONN_CLOSING;
}
