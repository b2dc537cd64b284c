#include "proxy/upstream/http/fetch.h"

#include <stdio.h>

#include "config/redact.h"
#include "proxy/loop/timer.h"
#include "proxy/upstream/http/http_client.h"
#include "proxy/upstream/http/url.h"
#include "proxy/upstream/oauth/bearer.h"

enum { REDIRECTS_MAX = 5, DENIAL_BODY_MAX = 4096 };

struct fetch {
    struct transfer transfer;
    struct upstream_context *upstream;
    const struct fetch_handler *handler; /* NULL once it is abandoned */
    void *context;
    char *url;
    struct curl_slist *headers;
    struct blob *body;
    struct cookie_jar *cookies;
    struct timer *timer; /* that fails it unsent, or closes it once it is abandoned; or NULL */
    struct blob *identity;
    struct buf denial; /* the start of the body of a 401 or 403 */
    struct bearer bearer;
    bool repeatable, too_large;
    unsigned sends; /* to the current URL */
    unsigned redirects;
    int status; /* 0 until the head is whole */
    char error[CURL_ERROR_SIZE];
};

static void fetch_free(struct fetch *fetch)
{
    curl_easy_cleanup(fetch->transfer.easy);
    cookie_jar_unref(fetch->cookies);
    curl_slist_free_all(fetch->headers);
    bearer_free(&fetch->bearer, fetch->upstream->oauth);
    blob_unref(fetch->body);
    timer_free(fetch->timer);
    blob_unref(fetch->identity);
    upstream_context_release(fetch->upstream);
    buf_free(&fetch->denial);
    free(fetch->url);
    free(fetch);
}

struct span fetch_header(struct fetch *fetch, const char *name)
{
    struct curl_header *header;
    if (curl_easy_header(fetch->transfer.easy, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return SPAN_NONE;
    return span_trim(span_of(header->value));
}

const char *fetch_url(const struct fetch *fetch)
{
    return fetch->url;
}

static bool is_redirect(int status)
{
    return status >= 300 && status < 400;
}

static bool is_denial(int status)
{
    return status == 401 || status == 403;
}

static bool is_heard(const struct fetch *fetch)
{
    return fetch->handler != NULL && !is_redirect(fetch->status) && !is_denial(fetch->status);
}

static void note_retry_after(const struct fetch *fetch)
{
    curl_off_t seconds = 0; /* libcurl reads a date too */
    curl_easy_getinfo(fetch->transfer.easy, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > 0)
        pauses_add(&fetch->upstream->pauses, fetch->identity->bytes, fetch->status,
                   (uint64_t)seconds, loop_now_ms());
}

static size_t on_header_line(char *line, size_t size, size_t count, void *context)
{
    struct fetch *fetch = context;
    if (fetch->status >= 200 || span_trim((struct span){line, size * count}).n > 0)
        return size * count;
    long status = 0;
    curl_easy_getinfo(fetch->transfer.easy, CURLINFO_RESPONSE_CODE, &status);
    fetch->status = status >= 200 ? (int)status : 0;
    if (fetch->status == 429 || fetch->status == 503)
        note_retry_after(fetch);
    if (fetch->bearer.token != NULL && fetch->status / 100 == 2)
        oauth_note_accepted(fetch->upstream->oauth, fetch->bearer.token);
    if (fetch->status != 0 && is_heard(fetch))
        fetch->handler->on_head(fetch->context, fetch, fetch->status);
    return size * count;
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context)
{
    struct fetch *fetch = context;
    if (is_denial(fetch->status) && fetch->denial.n < DENIAL_BODY_MAX)
        buf_add_bytes(&fetch->denial, bytes, size * count);
    if (!is_heard(fetch))
        return size * count;
    struct span data =
        bearer_filter(&fetch->bearer, fetch->upstream->oauth, (struct span){bytes, size * count});
    fetch->too_large = data.n > 0 && !fetch->handler->on_data(fetch->context, data);
    return fetch->too_large ? 0 : size * count;
}

/* When a reused connection dies, libcurl silently resends the request: a tool would run twice. */
static int on_sending(void *context, char *ip, char *local_ip, int port, int local_port)
{
    (void)ip, (void)local_ip, (void)port, (void)local_port;
    struct fetch *fetch = context;
    return fetch->sends++ == 0 || fetch->repeatable ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static struct failure failure_of_transfer(const struct fetch *fetch, CURLcode code)
{
    const char *cause = fetch->error[0] != '\0' ? fetch->error : curl_easy_strerror(code);
    if (fetch->too_large)
        return failure_too_large(fetch->upstream->config.max_response);
    if (fetch->sends == 0)
        return failure_of(FAILURE_UNREACHABLE, "cannot reach the upstream: %s", cause);
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return failure_of(FAILURE_UNAVAILABLE,
                          "the upstream closed the connection without answering");
    if (code == CURLE_BAD_CONTENT_ENCODING)
        return failure_of(FAILURE_BAD, "cannot decode the upstream's Content-Encoding: %s", cause);
    if (code == CURLE_UNSUPPORTED_PROTOCOL || code == CURLE_WEIRD_SERVER_REPLY)
        return failure_of(FAILURE_BAD, "the upstream's answer is not HTTP: %s", cause);
    return failure_of(FAILURE_UNAVAILABLE, "lost the connection to the upstream: %s", cause);
}

/* Servers like to quote the key that they refuse, so the credentials that were sent are blanked. */
static void quote_denial(struct failure *failure, const struct fetch *fetch)
{
    const struct upstream_config *config = &fetch->upstream->config;
    struct strings secrets = {0};
    for (size_t i = 0; i < config->secrets.count; i++)
        strings_add(&secrets, xstrdup(config->secrets.items[i]));
    for (const struct curl_slist *header = fetch->headers; header != NULL; header = header->next) {
        struct span value = span_of(header->data), name = span_cut(&value, ':'), last = SPAN_NONE;
        while (value.n > 0)
            last = span_cut(&value, ' ');
        if (span_is_nocase(name, "authorization") || strings_contain(&config->header, header->data))
            redact_add_secret(&secrets, last);
    }
    redact_add_secret(&secrets, blob_span(fetch->bearer.token));
    struct buf words = {0};
    redact(&words, span_trim(buf_span(&fetch->denial)), fetch->denial.n >= DENIAL_BODY_MAX,
           &secrets);
    failure_quote(failure, buf_span(&words));
    buf_free(&words);
    strings_free(&secrets);
}

/* Joins all WWW-Authenticate headers into one list, which HTTP defines to mean the same. */
static void join_challenges(const struct fetch *fetch, char *list, size_t size)
{
    struct curl_header *header;
    for (size_t i = 0, used = 0; curl_easy_header(fetch->transfer.easy, "WWW-Authenticate", i,
                                                  CURLH_HEADER, -1, &header) == CURLHE_OK;
         i++) {
        struct span value = span_trim(span_of(header->value));
        if (value.n > 0 && used + strlen(", ") + value.n < size)
            used += (size_t)snprintf(list + used, size - used, "%s%.*s", used > 0 ? ", " : "",
                                     SPAN_ARG(value));
    }
}

static struct failure failure_of_denial(struct fetch *fetch)
{
    struct failure failure =
        failure_of(FAILURE_DENIED,
                   "the upstream denied access with HTTP status %d; check the credentials in the "
                   "[upstream] key header, or pass on the client's with forward_header",
                   fetch->status);
    failure.http_status = fetch->status;
    join_challenges(fetch, failure.challenge, sizeof failure.challenge);
    quote_denial(&failure, fetch);
    return failure;
}

/* Returns what is wrong with the redirect, or NULL if it is being followed. */
static const char *follow(struct fetch *fetch)
{
    struct span location = fetch_header(fetch, "Location");
    if (location.n == 0)
        return "has no Location";
    if (fetch->status == 303 && fetch->body != NULL)
        return "says that the request was carried out";
    if (fetch->redirects++ == REDIRECTS_MAX)
        return "is one too many in a row";
    char *url = url_within_origin(fetch->url, location);
    if (url == NULL)
        return "leads to another origin; if that is right, set url to it";
    free(fetch->url);
    fetch->url = url;
    fetch->status = 0;
    fetch->sends = 0;
    curl_easy_setopt(fetch->transfer.easy, CURLOPT_URL, url);
    http_start(fetch->upstream->http, &fetch->transfer);
    return NULL;
}

static void finish(struct fetch *fetch, const struct failure *failure)
{
    if (fetch->handler != NULL)
        fetch->handler->on_done(fetch->context, failure);
    fetch_free(fetch);
}

static void send_with_token(struct fetch *fetch)
{
    bearer_attach(&fetch->bearer, fetch->upstream->oauth, fetch->transfer.easy, fetch->headers);
    fetch->status = 0;
    fetch->sends = 0;
    fetch->denial.n = 0;
    http_start(fetch->upstream->http, &fetch->transfer);
}

static void on_token_awaited(struct oauth_waiter *waiter)
{
    struct fetch *fetch = CONTAINER_OF(waiter, struct fetch, bearer.waiter);
    if (oauth_lacks_token(fetch->upstream->oauth)) {
        struct failure failure =
            failure_of(FAILURE_DENIED, "%s", oauth_problem(fetch->upstream->oauth));
        finish(fetch, &failure);
    } else {
        send_with_token(fetch);
    }
}

static void on_denial_handled(struct oauth_waiter *waiter)
{
    struct fetch *fetch = CONTAINER_OF(waiter, struct fetch, bearer.waiter);
    struct oauth *oauth = fetch->upstream->oauth;
    if (fetch->handler != NULL && bearer_should_retry(&fetch->bearer, oauth, fetch->status)) {
        send_with_token(fetch);
        return;
    }
    struct failure failure = failure_of_denial(fetch);
    const char *problem = oauth_explain_denial(oauth, fetch->status, span_of(failure.challenge));
    if (problem != NULL)
        snprintf(failure.text, sizeof failure.text, "%s", problem);
    finish(fetch, &failure);
}

static void on_done(struct transfer *transfer, CURLcode code)
{
    struct fetch *fetch = CONTAINER_OF(transfer, struct fetch, transfer);
    struct failure failure;
    if (is_denial(fetch->status)) {
        failure = failure_of_denial(fetch);
        struct bearer *bearer = &fetch->bearer;
        if (fetch->upstream->oauth != NULL && fetch->handler != NULL) {
            bearer->waiter.resume = on_denial_handled;
            oauth_handle_denial(fetch->upstream->oauth, bearer->token, fetch->status,
                                span_of(failure.challenge), !bearer->is_second_try,
                                &bearer->waiter);
            return;
        }
    } else if (code != CURLE_OK) {
        failure = failure_of_transfer(fetch, code);
    } else if (is_redirect(fetch->status)) {
        const char *flaw = follow(fetch);
        if (flaw == NULL)
            return;
        failure =
            failure_of(FAILURE_BAD, "refused the upstream's redirect (HTTP status %d), which %s",
                       fetch->status, flaw);
        failure.http_status = fetch->status;
    } else {
        struct span rest = bearer_filter_rest(&fetch->bearer);
        if (rest.n > 0 && fetch->handler != NULL)
            fetch->handler->on_data(fetch->context, rest);
        finish(fetch, NULL);
        return;
    }
    finish(fetch, &failure);
}

static bool headers_contain(struct span headers, struct span name)
{
    while (headers.n > 0) {
        struct span line = span_cut(&headers, '\n'), found = span_cut(&line, ':');
        if (found.n == name.n && strncasecmp(found.p, name.p, name.n) == 0)
            return true;
    }
    return false;
}

/* A request may have only one Cookie header, so libcurl has to join a given one with the jar's. */
static void add_line(struct fetch *fetch, const char *line)
{
    if (span_starts_nocase(span_of(line), "Cookie:"))
        curl_easy_setopt(fetch->transfer.easy, CURLOPT_COOKIE,
                         span_trim(span_of(line + strlen("Cookie:"))).p);
    else
        fetch->headers = curl_slist_append(fetch->headers, line);
}

static void add_headers(struct fetch *fetch, struct span headers)
{
    struct buf text = {0};
    while (headers.n > 0) {
        struct span line = span_trim(span_cut(&headers, '\n'));
        text.n = 0;
        buf_add(&text, line);
        if (line.n > 0 && memchr(line.p, ':', line.n) == &line.p[line.n - 1])
            text.p[line.n - 1] = ';'; /* libcurl's spelling of an empty value */
        add_line(fetch, buf_string(&text));
    }
    buf_free(&text);
}

/* A forwarded header takes the place of a fixed one of its name. */
static void set_headers(struct fetch *fetch, const struct fetch_plan *plan)
{
    const struct strings *fixed = &fetch->upstream->config.header;
    for (size_t i = 0; i < fixed->count; i++) {
        struct span line = span_of(fixed->items[i]);
        if (!headers_contain(plan->identity, span_cut(&line, ':')))
            add_line(fetch, fixed->items[i]);
    }
    add_headers(fetch, plan->identity);
    add_headers(fetch, plan->headers);
    if (plan->body != NULL) {
        fetch->headers = curl_slist_append(fetch->headers, "Content-Type: application/json");
        fetch->headers = curl_slist_append(fetch->headers, "Expect:"); /* else added above 1 MiB */
    }
    curl_easy_setopt(fetch->transfer.easy, CURLOPT_HTTPHEADER, fetch->headers);
}

static void fail_unsent(void *context)
{
    struct fetch *fetch = context;
    struct failure failure =
        failure_of(fetch->status == 503 ? FAILURE_UNAVAILABLE : FAILURE_BAD,
                   "the upstream answered an earlier request with HTTP status %d "
                   "and Retry-After, so this one was not sent",
                   fetch->status);
    failure.http_status = fetch->status;
    finish(fetch, &failure);
}

static void send_or_refuse(struct fetch *fetch, const struct fetch_plan *plan)
{
    struct upstream_context *upstream = fetch->upstream;
    if (plan->obeys_pause &&
        pauses_left(&upstream->pauses, plan->identity, loop_now_ms(), &fetch->status) > 0) {
        fetch->timer = timer_new(fail_unsent, fetch);
        timer_start(fetch->timer, 0);
    } else {
        fetch->bearer.waiter.resume = on_token_awaited;
        if (upstream->oauth == NULL ||
            !oauth_wait_for_token(upstream->oauth, &fetch->bearer.waiter))
            send_with_token(fetch);
    }
}

struct fetch *fetch_start(struct upstream_context *upstream, const struct fetch_plan *plan,
                          const struct fetch_handler *handler, void *context)
{
    struct fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct fetch){
        .transfer.on_done = on_done,
        .upstream = upstream,
        .handler = handler,
        .context = context,
        .url = xstrdup(plan->url),
        .body = blob_ref(plan->body),
        .identity = blob_copy(plan->identity),
        .cookies = cookie_jar_ref(plan->cookies),
        .repeatable = plan->repeatable,
    };
    http_prepare(upstream->http, &fetch->transfer, fetch->cookies);
    CURL *easy = fetch->transfer.easy;
    curl_easy_setopt(easy, CURLOPT_URL, fetch->url);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, plan->method);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)plan->timeout_ms);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, fetch->error);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, fetch);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, fetch);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_sending);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, fetch);
    if (plan->body != NULL) {
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)plan->body->bytes.n);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, plan->body->bytes.p);
    }
    set_headers(fetch, plan);
    upstream_context_hold(upstream);
    send_or_refuse(fetch, plan);
    return fetch;
}

static void close_early(void *context)
{
    struct fetch *fetch = context;
    http_stop(fetch->upstream->http, &fetch->transfer);
    fetch_free(fetch);
}

void fetch_abandon(struct fetch *fetch, uint64_t grace_ms)
{
    if (fetch == NULL)
        return;
    fetch->handler = NULL;
    if (grace_ms == 0) {
        close_early(fetch);
        return;
    }
    timer_free(fetch->timer);
    fetch->timer = timer_new(close_early, fetch);
    timer_start(fetch->timer, grace_ms);
}
