#include "proxy/upstream/http/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>

static CURLU *parse(const char *text)
{
    CURLU *url = curl_url();
    if (curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK)
        return url;
    curl_url_cleanup(url);
    return NULL;
}

static char *part_of(CURLU *url, CURLUPart which, unsigned flags)
{
    char *part = NULL;
    if (curl_url_get(url, which, &part, flags) != CURLUE_OK)
        return NULL;
    char *copy = xstrdup(part);
    curl_free(part);
    return copy;
}

static bool have_same_origin(CURLU *a, CURLU *b)
{
    static const CURLUPart origin[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    bool same = true;
    for (size_t i = 0; same && i < COUNT(origin); i++) {
        char *x = part_of(a, origin[i], CURLU_DEFAULT_PORT);
        char *y = part_of(b, origin[i], CURLU_DEFAULT_PORT);
        same = x != NULL && y != NULL && strcasecmp(x, y) == 0;
        free(x);
        free(y);
    }
    return same;
}

char *url_within_origin(const char *base, struct span reference)
{
    CURLU *from = parse(base), *to = parse(base);
    char *text = span_dup(reference), *resolved = NULL;
    if (to != NULL && curl_url_set(to, CURLUPART_URL, text, 0) == CURLUE_OK &&
        have_same_origin(from, to))
        resolved = part_of(to, CURLUPART_URL, 0);
    free(text);
    curl_url_cleanup(from);
    curl_url_cleanup(to);
    return resolved;
}

char *url_beneath(const char *base, const char *path)
{
    CURLU *url = parse(base);
    char *old = part_of(url, CURLUPART_PATH, 0);
    struct span prefix = span_of(old);
    prefix.n -= span_ends(prefix, "/openapi.json") ? strlen("/openapi.json") : 0;
    prefix.n -= span_ends(prefix, "/");

    curl_url_set(url, CURLUPART_PATH, path, CURLU_URLENCODE);
    char *encoded = part_of(url, CURLUPART_PATH, 0);
    char *joined = xformat("%.*s%s", SPAN_ARG(prefix), encoded);
    curl_url_set(url, CURLUPART_PATH, joined, 0);
    char *result = part_of(url, CURLUPART_URL, 0);
    free(joined);
    free(encoded);
    free(old);
    curl_url_cleanup(url);
    return result;
}

static char *parse_part(const char *text, CURLUPart which, unsigned flags)
{
    CURLU *url = parse(text);
    char *part = url != NULL ? part_of(url, which, flags) : NULL;
    curl_url_cleanup(url);
    return part;
}

char *url_origin(const char *url)
{
    char *scheme = parse_part(url, CURLUPART_SCHEME, 0), *host = parse_part(url, CURLUPART_HOST, 0);
    char *port = parse_part(url, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT), *origin = NULL;
    if (scheme != NULL && host != NULL)
        origin = xformat("%s://%s%s%s", scheme, host, port ? ":" : "", port ? port : "");
    free(scheme);
    free(host);
    free(port);
    return origin;
}

char *url_path(const char *url)
{
    char *path = parse_part(url, CURLUPART_PATH, 0);
    if (path != NULL && span_ends(span_of(path), "/"))
        path[strlen(path) - 1] = '\0';
    return path;
}

uint16_t url_port(const char *url)
{
    char *text = parse_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    uint16_t port = text != NULL ? (uint16_t)strtoul(text, NULL, 10) : 0;
    free(text);
    return port;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET || address.s_addr == INADDR_ANY;
    const char *last_dot = strrchr(host, '.');
    return strcasecmp(last_dot != NULL ? last_dot + 1 : host, "localhost") == 0 ||
           strcmp(host, "[::1]") == 0;
}

bool url_is_loopback(const char *url)
{
    char *host = parse_part(url, CURLUPART_HOST, 0);
    bool is_local = host != NULL && is_loopback(host);
    free(host);
    return is_local;
}

char *url_user(const char *url)
{
    return parse_part(url, CURLUPART_USER, CURLU_URLDECODE);
}

char *url_password(const char *url)
{
    return parse_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
}
