/* The deadlines of a connection. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "proxy/http/conn.h"

/*
 * A full socket takes more only once a third of its buffer, which may be megabytes, has drained.
 * So a slow client's progress shows much sooner in how much the kernel still holds for it.
 */
static uint64_t bytes_delivered(const struct conn *c)
{
    uv_os_fd_t fd = -1;
    int in_kernel = 0;
    uv_fileno(&c->socket.handle, &fd);
    ioctl(fd, SIOCOUTQ, &in_kernel);
    return c->output.offered - output_queued(&c->output) - (uint64_t)in_kernel;
}

static void check_reader(struct conn *c, uint64_t now_ms)
{
    uint64_t flushed = bytes_delivered(c);
    if (flushed != c->flushed || c->flushed_at_ms == 0) {
        c->flushed = flushed;
        c->flushed_at_ms = now_ms;
    }
    if (now_ms - c->flushed_at_ms <= c->server->request_timeout_ms)
        return;
    c->server->stalled_count++;
    c->server->stalled_bytes += output_queued(&c->output);
    conn_close(c, "the client has stopped reading");
}

static void on_deadline(struct conn *c)
{
    switch (c->state) {
    case CONN_HANDSHAKING:
        conn_close(c, "the TLS handshake took longer than request_timeout allows");
        break;
    case CONN_IDLE:
        if (c->tls != NULL)
            conn_linger(c); /* which sends the closing alert */
        else
            conn_close(c, "idle");
        break;
    case CONN_READING:
        conn_refuse(c, 408, "the request took longer to send than request_timeout allows");
        break;
    case CONN_SERVING:
        if (c->exchange->on_silence != NULL)
            c->exchange->on_silence(c->exchange);
        break;
    case CONN_LINGERING:
    case CONN_CLOSING:
        conn_close(c, "the last reply is sent");
        break;
    }
}

static void sweep(struct conn *c, uint64_t now_ms)
{
    if (c->state == CONN_CLOSING)
        return;
    if (output_queued(&c->output) > 0) {
        check_reader(c, now_ms);
        return;
    }
    c->flushed_at_ms = 0;
    if (c->server->is_draining && (c->state == CONN_IDLE || c->state == CONN_HANDSHAKING))
        conn_close(c, "shutting down");
    else if (now_ms >= c->deadline_ms)
        on_deadline(c);
}

void conn_sweep_all(struct http_server *server, uint64_t now_ms)
{
    server->stalled_count = server->stalled_bytes = 0;
    struct conn *c;
    TAILQ_FOREACH (c, &server->conns, link)
        sweep(c, now_ms);
    if (server->stalled_count > 0)
        log_warning("cut off %zu client%s that stopped reading for longer than request_timeout, "
                    "with %zu bytes unsent",
                    server->stalled_count, server->stalled_count > 1 ? "s" : "",
                    server->stalled_bytes);
}
