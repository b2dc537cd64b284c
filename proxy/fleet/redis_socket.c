/* hiredis has an adapter for libuv, but that of 0.14 ignores an error on the socket, so that a
 * refused or reset connection is never reported. */
#include "proxy/fleet/redis_socket.h"

#include <fcntl.h>

#ifdef HAVE_HIREDIS_SSL
#include <hiredis_ssl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#endif

struct watcher {
    uv_poll_t handle;
    int events;
    redisAsyncContext *context; /* NULL once hiredis has freed it */
};

static void on_ready(uv_poll_t *handle, int status, int events);

static void watch(struct watcher *watcher, int events)
{
    /* libuv would remove the socket from epoll and add it again, even for the same events. */
    if (watcher->events == events)
        return;
    watcher->events = events;
    uv_poll_start(&watcher->handle, events, on_ready);
}

static void on_ready(uv_poll_t *handle, int status, int events)
{
    struct watcher *watcher = CONTAINER_OF(handle, struct watcher, handle);
    if (status < 0)
        watcher->events = 0; /* libuv has stopped the handle; reading finds the cause */
    if (status < 0 || (events & UV_READABLE))
        redisAsyncHandleRead(watcher->context);
    if (watcher->context != NULL && (events & UV_WRITABLE))
        redisAsyncHandleWrite(watcher->context);
}

static void add_read(void *watcher)
{
    watch(watcher, ((struct watcher *)watcher)->events | UV_READABLE);
}

static void remove_read(void *watcher)
{
    watch(watcher, ((struct watcher *)watcher)->events & ~UV_READABLE);
}

static void add_write(void *watcher)
{
    watch(watcher, ((struct watcher *)watcher)->events | UV_WRITABLE);
}

static void remove_write(void *watcher)
{
    watch(watcher, ((struct watcher *)watcher)->events & ~UV_WRITABLE);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct watcher, handle));
}

static const char *cause_of(const redisContext *context)
{
#ifdef HAVE_HIREDIS_SSL
    /* hiredis reports a failed handshake by errno alone, which then reads "Success". */
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    if (reason != NULL && context->privctx != NULL)
        return reason;
#endif
    return context->err != 0 ? context->errstr : "the connection ended";
}

/* hiredis calls this whenever it frees a context. */
static void on_cleanup(void *data)
{
    struct watcher *watcher = data;
    redisAsyncContext *context = watcher->context;
    if (context == NULL)
        return;
    watcher->context = NULL;
    uv_close((uv_handle_t *)&watcher->handle, on_closed);
    struct redis_socket *socket = context->data;
    if (socket != NULL) {
        socket->context = NULL;
        socket->on_lost(socket, cause_of(&context->c));
    }
}

static void on_connect(const redisAsyncContext *context, int status)
{
    struct redis_socket *socket = context->data;
    if (socket != NULL)
        socket->has_connected = status == REDIS_OK;
}

static void attach(redisAsyncContext *context)
{
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    watcher->context = context;
    uv_poll_init(uv_default_loop(), &watcher->handle, context->c.fd);
    context->ev.data = watcher;
    context->ev.addRead = add_read;
    context->ev.delRead = remove_read;
    context->ev.addWrite = add_write;
    context->ev.delWrite = remove_write;
    context->ev.cleanup = on_cleanup;
    redisAsyncSetConnectCallback(context, on_connect);
}

#ifdef HAVE_HIREDIS_SSL
/* redisCreateSSLContext() would not check that the certificate is for this host. */
static bool start_tls(redisAsyncContext *context, const char *host)
{
    static SSL_CTX *settings; /* made once, since reading the system's CAs takes long */
    if (settings == NULL) {
        settings = SSL_CTX_new(TLS_client_method());
        SSL_CTX_set_default_verify_paths(settings);
        SSL_CTX_set_verify(settings, SSL_VERIFY_PEER, NULL);
    }
    SSL *ssl = SSL_new(settings);
    bool is_named = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host) == 1 ||
                    (SSL_set1_host(ssl, host) == 1 && SSL_set_tlsext_host_name(ssl, host) == 1);
    if (is_named && redisInitiateSSL(&context->c, ssl) == REDIS_OK)
        return true;
    SSL_free(ssl);
    return false;
}
#else
static bool start_tls(redisAsyncContext *context, const char *host)
{
    (void)context, (void)host;
    return false; /* the configuration has refused the address */
}
#endif

char *redis_socket_open(struct redis_socket *socket, const struct shared_url *url, const char *ip)
{
    redisAsyncContext *context = url->path != NULL ? redisAsyncConnectUnix(url->path)
                                                   : redisAsyncConnect(ip, (int)url->port);
    if (context == NULL)
        abort();
    socket->has_connected = false;
    if (context->err != 0 || (url->has_tls && !start_tls(context, url->host))) {
        char *why = xstrdup(context->c.errstr);
        redisAsyncFree(context);
        return why;
    }
    fcntl(context->c.fd, F_SETFD, FD_CLOEXEC);
    context->data = socket;
    socket->context = context;
    attach(context);
    return NULL;
}

void redis_socket_close(struct redis_socket *socket)
{
    redisAsyncContext *context = socket->context;
    socket->context = NULL;
    if (context != NULL) {
        context->data = NULL;
        redisAsyncFree(context);
    }
}
