#include "proxy/upstream/oauth/oauth_http.h"

#include "proxy/upstream/http/http_client.h"
#include "proxy/upstream/http/url.h"

enum { TIMEOUT_MS = 10 * 1000, BODY_MAX = 256 << 10, REDIRECTS_MAX = 3 };

static size_t on_bytes(char *bytes, size_t size, size_t count, void *context)
{
    struct buf *body = context;
    if (body->n + size * count > BODY_MAX)
        return 0;
    buf_add_bytes(body, bytes, size * count);
    return size * count;
}

/* Ends the transfer at the blank line after the headers. */
static size_t on_header_line(char *line, size_t size, size_t count, void *context)
{
    (void)context;
    return span_trim((struct span){line, size * count}).n > 0 ? size * count : 0;
}

static struct curl_slist *headers_of(const struct upstream_config *config,
                                     const struct oauth_request *request)
{
    struct curl_slist *list = NULL;
    char *on_upstream = url_within_origin(config->url, span_of(request->url));
    for (size_t i = 0; on_upstream != NULL && i < config->header.count; i++)
        list = curl_slist_append(list, config->header.items[i]);
    free(on_upstream);
    if (request->headers == NULL)
        list = curl_slist_append(list, "Accept: application/json");
    for (const char *const *line = request->headers; line != NULL && *line != NULL; line++)
        list = curl_slist_append(list, *line);
    return list;
}

static CURL *easy_for(const struct upstream_config *config, const struct oauth_request *request)
{
    CURL *easy = http_easy_new(config, url_is_loopback(request->url));
    curl_easy_setopt(easy, CURLOPT_URL, request->url);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_bytes);
    if (request->body != NULL)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request->body);
    if (request->wants_head_only)
        curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header_line);
    if (request->user != NULL) {
        curl_easy_setopt(easy, CURLOPT_USERNAME, request->user);
        curl_easy_setopt(easy, CURLOPT_PASSWORD, request->password);
    }
    return easy;
}

static CURLcode perform(CURL *easy, const struct oauth_request *request, struct buf *body)
{
    for (int redirects = 0;; redirects++) {
        body->n = 0;
        CURLcode code = curl_easy_perform(easy);
        const char *location = NULL;
        curl_easy_getinfo(easy, CURLINFO_REDIRECT_URL, &location);
        if (location == NULL || request->body != NULL || redirects == REDIRECTS_MAX)
            return code;
        char *next = url_within_origin(request->url, span_of(location));
        if (next == NULL)
            return code;
        curl_easy_setopt(easy, CURLOPT_URL, next);
        free(next);
    }
}

static void read_response(CURL *easy, struct span body, struct oauth_response *response)
{
    long status = 0;
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    response->status = (int)status;
    struct curl_header *header;
    for (size_t i = 0;
         curl_easy_header(easy, "WWW-Authenticate", i, CURLH_HEADER, -1, &header) == CURLHE_OK; i++)
        buf_printf(&response->challenges, "%s, ", header->value);
    body = span_skip_bom(body);
    if (span_starts(span_trim(body), "{"))
        response->json = json_loadb(body.p, body.n, JSON_DECODE_INT_AS_REAL, NULL);
}

bool oauth_http(const struct upstream_config *config, const struct oauth_request *request,
                struct oauth_response *response, struct buf *why)
{
    *response = (struct oauth_response){0};
    char error[CURL_ERROR_SIZE] = "";
    struct buf body = {0};
    struct curl_slist *headers = headers_of(config, request);
    CURL *easy = easy_for(config, request);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, error);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &body);

    CURLcode code = perform(easy, request, &body);
    read_response(easy, buf_span(&body), response);

    /* The body of an error may be a whole web page, and is not needed. */
    bool was_cut = code == CURLE_WRITE_ERROR;
    bool good =
        code == CURLE_OK || (was_cut && (request->wants_head_only || response->status >= 300));
    if (!good) {
        char *origin = url_origin(request->url); /* the rest of a url may hold a secret */
        buf_printf(why, "no usable answer from %s: %s", origin != NULL ? origin : "the address",
                   was_cut            ? "it is larger than 256 KB"
                   : error[0] != '\0' ? error
                                      : curl_easy_strerror(code));
        free(origin);
    }
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    buf_free(&body);
    return good;
}

void oauth_response_free(struct oauth_response *response)
{
    json_decref(response->json);
    buf_free(&response->challenges);
    *response = (struct oauth_response){0};
}
