#include "proxy/http/server.h"

#include <errno.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/log.h"
#include "proxy/http/conn.h"
#include "proxy/loop/timer.h"

enum { SURPLUS_MAX = 128, SPARE_DESCRIPTORS = 128 };

struct listener {
    union socket socket;
    SLIST_ENTRY(listener) link;
};

/* The deadlines of the connections */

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
    if (c->state == CONN_SERVING && c->has_eof)
        c->server->is_probing |= conn_probe(c);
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

/* One sweep over all connections costs less than moving a timer twice for each request. */
static void on_sweep(void *context)
{
    struct http_server *server = context;
    server->stalled_count = server->stalled_bytes = 0;
    server->is_probing = false;
    struct conn *c;
    TAILQ_FOREACH (c, &server->conns, link)
        sweep(c, loop_now_ms());
    if (server->stalled_count > 0)
        log_warning("cut off %zu client%s that stopped reading for longer than request_timeout, "
                    "with %zu bytes unsent",
                    server->stalled_count, server->stalled_count > 1 ? "s" : "",
                    server->stalled_bytes);
    uint64_t shortest = MIN(server->request_timeout_ms, server->idle_timeout_ms);
    bool is_soon = server->is_probing || server->is_draining || shortest < 4000;
    timer_start(server->sweeper, is_soon ? CONN_PROBE_MS : 1000);
}

struct http_server *http_server_new(const struct http_handler *handler, const struct config *config)
{
    struct http_server *server = xcalloc(1, sizeof *server);
    server->handler = *handler;
    SLIST_INIT(&server->listeners);
    TAILQ_INIT(&server->conns);
    TAILQ_INIT(&server->resumable);
    uv_idle_init(uv_default_loop(), &server->resumer);
    outbox_init(&server->outbox);
    server->sweeper = timer_new(on_sweep, server);
    http_server_configure(server, config);
    return server;
}

/* Clients may not take the last descriptors, or the upstream could not be restarted or reached. */
static void limit_connections(struct http_server *server, size_t wanted)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    size_t room = files.rlim_cur - MIN(files.rlim_cur / 2, SPARE_DESCRIPTORS);
    server->max_surplus = MIN(room / 16, SURPLUS_MAX);
    server->max_connections = MIN(wanted, room - server->max_surplus);
    if (server->max_connections < wanted)
        log_warning("max_connections is lowered to %zu, since the limit on open files is %zu",
                    server->max_connections, (size_t)files.rlim_cur);
}

void http_server_configure(struct http_server *server, const struct config *config)
{
    server->max_request = config->server.max_request;
    limit_connections(server, config->server.max_connections);
    server->request_timeout_ms = config->server.request_timeout_ms;
    server->idle_timeout_ms = config->server.idle_timeout_ms;
    /* Room for the largest answer, which MCP sends twice, and another behind it. */
    server->max_backlog = 4 * config->upstream.max_response + (16 << 20);
    timer_start(server->sweeper, 0);
}

bool http_server_load_tls(struct http_server *server, const struct config *config, struct buf *why)
{
    const char *file = config->server.tls_cert_file;
    if (!SLIST_EMPTY(&server->listeners) && (file != NULL) != (server->tls != NULL)) {
        buf_add_string(why, "turning TLS on or off (tls_cert_file) needs a restart");
        return false;
    }
    if (file == NULL)
        return true;
    SSL_CTX *loaded = tls_context_new(&config->server, why);
    if (loaded == NULL)
        return false;
    if (tls_context_has_expired(loaded)) {
        if (server->tls != NULL && !tls_context_has_expired(server->tls)) {
            buf_printf(why, "tls_cert_file: the certificate in %s has expired", file);
            tls_context_free(loaded);
            return false;
        }
        log_warning("tls_cert_file: the certificate in %s has expired", file);
    }
    tls_context_free(server->tls);
    server->tls = loaded;
    return true;
}

static void on_connection(uv_stream_t *listener, int status)
{
    /* Out of descriptors, libuv itself accepts and closes what is waiting, and does not spin. */
    if (status == 0)
        conn_accept(listener->data, listener);
    else
        log_debug("cannot accept a connection: %s", uv_strerror(status));
}

static union socket *listener_new(struct http_server *server, bool is_unix)
{
    struct listener *listener = xcalloc(1, sizeof *listener);
    if (is_unix)
        uv_pipe_init(uv_default_loop(), &listener->socket.pipe, false);
    else
        uv_tcp_init(uv_default_loop(), &listener->socket.tcp);
    listener->socket.handle.data = server;
    SLIST_INSERT_HEAD(&server->listeners, listener, link);
    return &listener->socket;
}

union socket_name {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct sockaddr_storage room;
};

static union socket_name name_of(int fd)
{
    union socket_name name = {.room = {0}};
    getsockname(fd, &name.any, &(socklen_t){sizeof name});
    return name;
}

static int start(struct http_server *server, union socket *socket)
{
    int error = uv_listen(&socket->stream, SOMAXCONN, on_connection);
    if (error < 0)
        return error;
    uv_os_fd_t fd = -1;
    uv_fileno(&socket->handle, &fd);
    union socket_name name = name_of(fd);
    char ip[INET6_ADDRSTRLEN] = "";
    uv_ip_name(&name.any, ip, sizeof ip);
    if (name.any.sa_family == AF_INET) {
        server->is_exposed |= ntohl(name.v4.sin_addr.s_addr) >> 24 != IN_LOOPBACKNET;
        log_info("listening on %s:%u", ip, ntohs(name.v4.sin_port));
    } else if (name.any.sa_family == AF_INET6) {
        server->is_exposed |= !IN6_IS_ADDR_LOOPBACK(&name.v6.sin6_addr);
        log_info("listening on [%s]:%u", ip, ntohs(name.v6.sin6_port));
    } else {
        log_info("listening on unix:%s", name.local.sun_path);
    }
    return 0;
}

/* A killed process leaves its socket file behind. Nothing else is ever removed. */
static void remove_if_stale(const struct sockaddr_un *name)
{
    struct stat status;
    if (lstat(name->sun_path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)name, sizeof *name) < 0 && errno == ECONNREFUSED)
        unlink(name->sun_path);
    close(probe);
}

static int bind_unix(union socket *socket, const char *path)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof name.sun_path)
        return UV_ENAMETOOLONG; /* libuv would cut it short */
    memcpy(name.sun_path, path, strlen(path));
    remove_if_stale(&name);
    return uv_pipe_bind(&socket->pipe, path);
}

static int bind_tcp(union socket *socket, const struct address *address)
{
    uv_getaddrinfo_t lookup;
    char *port = xformat("%u", address->port);
    int error = uv_getaddrinfo(uv_default_loop(), &lookup, NULL, address->host, port,
                               &(struct addrinfo){.ai_socktype = SOCK_STREAM});
    free(port);
    if (error < 0)
        return error;
    /* Of a name's addresses, such as those of localhost, IPv4 is the one that all clients try. */
    const struct addrinfo *chosen = lookup.addrinfo;
    while (chosen->ai_family != AF_INET && chosen->ai_next != NULL)
        chosen = chosen->ai_next;
    error = uv_tcp_bind(&socket->tcp, chosen->ai_addr, 0);
    uv_freeaddrinfo(lookup.addrinfo);
    return error;
}

bool http_server_listen(struct http_server *server, const struct address *address)
{
    union socket *socket = listener_new(server, address->path != NULL);
    int error =
        address->path != NULL ? bind_unix(socket, address->path) : bind_tcp(socket, address);
    if (error == 0)
        error = start(server, socket);
    if (error < 0)
        log_error("cannot listen on %s: %s", address->text, uv_strerror(error));
    return error == 0;
}

bool http_server_adopt(struct http_server *server, int fd)
{
    bool is_unix = name_of(fd).any.sa_family == AF_UNIX;
    union socket *socket = listener_new(server, is_unix);
    int error = is_unix ? uv_pipe_open(&socket->pipe, fd) : uv_tcp_open(&socket->tcp, fd);
    if (error == 0)
        error = start(server, socket);
    if (error < 0)
        log_error("cannot listen on the socket that systemd passed: %s", uv_strerror(error));
    return error == 0;
}

bool http_server_is_exposed(const struct http_server *server)
{
    return server->is_exposed;
}

uint16_t http_server_port(const struct http_server *server)
{
    uv_os_fd_t fd = -1;
    uv_fileno(&SLIST_FIRST(&server->listeners)->socket.handle, &fd);
    return ntohs(name_of(fd).v4.sin_port);
}

size_t http_server_connections(const struct http_server *server)
{
    return server->conn_count;
}

static void on_listener_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct listener, socket.handle));
}

void http_server_drain(struct http_server *server)
{
    server->is_draining = true;
    for (struct listener *listener; (listener = SLIST_FIRST(&server->listeners)) != NULL;) {
        SLIST_REMOVE_HEAD(&server->listeners, link);
        uv_close(&listener->socket.handle, on_listener_closed);
    }
    /* Not at once: a connection that was just accepted has its request on the way. */
    timer_start(server->sweeper, 20);
}

void http_server_close(struct http_server *server)
{
    http_server_drain(server);
    struct conn *c;
    TAILQ_FOREACH (c, &server->conns, link)
        conn_close(c, "shutting down");
    timer_free(server->sweeper);
    outbox_close(&server->outbox);
    uv_close((uv_handle_t *)&server->resumer, NULL);
}

void http_server_free(struct http_server *server)
{
    tls_context_free(server->tls);
    free(server->spare);
    buf_free(&server->head);
    free(server);
}
