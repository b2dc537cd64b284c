#include "proxy/upstream/http/http_client.h"

#include <errno.h>
#include <unistd.h>
#include <uv.h>

#include "proxy/loop/timer.h"
#include "proxy/upstream/http/url.h"

enum {
    CONNECT_TIMEOUT_S = 10,
    CONNECTIONS_KEPT = 128,

    /* Node and uvicorn close a connection after 5 idle seconds. A call that meets that moment is
     * lost, since it cannot be sent again. */
    IDLE_MAX_S = 3,

    /* Finds a vanished host under a quiet stream. */
    KEEPALIVE_IDLE_S = 30,
    KEEPALIVE_INTERVAL_S = 5,
};

struct http {
    const struct upstream_config *config;
    bool is_loopback;
    char *user, *password; /* in the URL; or NULL */
    CURLM *multi;
    struct timer *timer;
    bool is_in_timeout;
};

struct cookie_jar {
    CURLSH *share;
    size_t references;
};

static void act(struct http *http, curl_socket_t socket, int events)
{
    int count;
    curl_multi_socket_action(http->multi, socket, events, &count);
    const CURLMsg *message;
    while ((message = curl_multi_info_read(http->multi, &count)) != NULL) {
        struct transfer *transfer = NULL;
        CURLcode code = message->data.result;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        http_stop(http, transfer);
        transfer->on_done(transfer, code);
    }
}

static void on_timeout(void *context)
{
    struct http *http = context;
    http->is_in_timeout = true;
    act(http, CURL_SOCKET_TIMEOUT, 0);
    http->is_in_timeout = false;
}

struct watcher {
    uv_poll_t poll;
    curl_socket_t socket;
    int events;
};

/* On an error libcurl is left to read it from the socket, after any bytes that came before it. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct watcher *watcher = CONTAINER_OF(poll, struct watcher, poll);
    if (status < 0) {
        events = watcher->events;
        uv_poll_start(poll, events, on_ready);
    }
    act(poll->data, watcher->socket,
        (events & UV_READABLE ? CURL_CSELECT_IN : 0) |
            (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_watcher_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct watcher, poll));
}

static int on_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *assigned)
{
    (void)easy;
    struct http *http = context;
    struct watcher *watcher = assigned;
    if (what == CURL_POLL_REMOVE) {
        if (watcher != NULL)
            uv_close((uv_handle_t *)&watcher->poll, on_watcher_closed);
        return 0;
    }
    if (watcher == NULL) {
        watcher = xmalloc(sizeof *watcher);
        if (uv_poll_init_socket(uv_default_loop(), &watcher->poll, socket) < 0) {
            free(watcher);
            return -1;
        }
        watcher->poll.data = http;
        watcher->socket = socket;
        curl_multi_assign(http->multi, socket, watcher);
    }
    watcher->events =
        (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0);
    uv_poll_start(&watcher->poll, watcher->events, on_ready);
    return 0;
}

static int on_timer_change(CURLM *multi, long timeout_ms, void *context)
{
    (void)multi;
    struct http *http = context;
    /* libcurl pauses in a long download by asking to be called again at once. libuv would do that
     * in the same turn, and nobody else would be served until the download was over. */
    if (timeout_ms == 0 && http->is_in_timeout)
        timeout_ms = 1;
    if (timeout_ms < 0)
        timer_stop(http->timer);
    else
        timer_start(http->timer, (uint64_t)timeout_ms);
    return 0;
}

struct http *http_new(const struct upstream_config *config, struct buf *why)
{
    if (config->ca_file != NULL && access(config->ca_file, R_OK) < 0) {
        buf_printf(why, "ca_file: cannot read %s: %s", config->ca_file, strerror(errno));
        return NULL;
    }
    if (url_port(config->url) == 0) {
        buf_add_string(why, "url: not a well-formed address (try http://127.0.0.1:8000/mcp)");
        return NULL;
    }
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct http *http = xmalloc(sizeof *http);
    *http = (struct http){config,
                          url_is_loopback(config->url),
                          url_user(config->url),
                          url_password(config->url),
                          curl_multi_init(),
                          timer_new(on_timeout, http)};
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(http->multi, CURLMOPT_SOCKETDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERFUNCTION, on_timer_change);
    curl_multi_setopt(http->multi, CURLMOPT_TIMERDATA, http);
    curl_multi_setopt(http->multi, CURLMOPT_MAXCONNECTS, (long)CONNECTIONS_KEPT);
    return http;
}

void http_free(struct http *http)
{
    if (http == NULL)
        return;
    curl_multi_cleanup(http->multi);
    curl_global_cleanup();
    timer_free(http->timer);
    free(http->user);
    free(http->password);
    free(http);
}

CURL *http_easy_new(const struct upstream_config *config, bool is_loopback)
{
    CURL *easy = curl_easy_init();
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "ergo-mcp-proxy/" PROJECT_VERSION);
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);

    /* The system's CA directory would be trusted beside ca_file. Also, libcurl keeps the parsed
     * roots only if they come from a bundle alone, and parsing them takes 120 ms a connection. */
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    if (config->ca_file != NULL)
        curl_easy_setopt(easy, CURLOPT_CAINFO, config->ca_file);

    if (is_loopback)
        curl_easy_setopt(easy, CURLOPT_PROXY, ""); /* libcurl applies http_proxy even there */
    return easy;
}

void http_prepare(struct http *http, struct transfer *transfer, const struct cookie_jar *cookies)
{
    CURL *easy = transfer->easy = http_easy_new(http->config, http->is_loopback);
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)IDLE_MAX_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, (long)KEEPALIVE_IDLE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, (long)KEEPALIVE_INTERVAL_S);

    /* Otherwise, ending a transfer joins its resolver thread, and the loop hangs with DNS. The
     * detached thread frees its own memory. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);

    /* With this option libcurl decodes whatever encoding comes. We ask for none, because a server's
     * compression would hold back the events of a stream. */
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "identity");

    /* With a connection for each call, one that breaks takes no other call with it. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);

    /* A redirect's Location lacks them, and no transfer leaves the origin. */
    if (http->user != NULL) {
        curl_easy_setopt(easy, CURLOPT_USERNAME, http->user);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, http->password);
    }
    if (cookies != NULL) {
        curl_easy_setopt(easy, CURLOPT_SHARE, cookies->share);
        curl_easy_setopt(easy, CURLOPT_COOKIEFILE, ""); /* turns cookies on, and reads no file */
    }
}

void http_start(struct http *http, struct transfer *transfer)
{
    curl_multi_add_handle(http->multi, transfer->easy);
}

void http_stop(struct http *http, struct transfer *transfer)
{
    curl_multi_remove_handle(http->multi, transfer->easy);
}

struct cookie_jar *cookie_jar_new(void)
{
    struct cookie_jar *jar = xmalloc(sizeof *jar);
    *jar = (struct cookie_jar){curl_share_init(), 1};
    curl_share_setopt(jar->share, CURLSHOPT_SHARE, CURL_LOCK_DATA_COOKIE);
    return jar;
}

struct cookie_jar *cookie_jar_ref(struct cookie_jar *jar)
{
    if (jar != NULL)
        jar->references++;
    return jar;
}

void cookie_jar_unref(struct cookie_jar *jar)
{
    if (jar == NULL || --jar->references > 0)
        return;
    curl_share_cleanup(jar->share);
    free(jar);
}
