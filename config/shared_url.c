#include "config/shared_url.h"

#include <curl/curl.h>
#include <sys/un.h>

#define EXAMPLES "(try redis://HOST:6379/0 or unix:PATH)"

enum { DEFAULT_PORT = 6379, DB_MAX = 1000000 };

/* NULL unless each "%" stands for a byte other than NUL. libcurl lets a stray one pass. */
static char *decode_credential(struct span text)
{
    size_t size = text.n;
    for (size_t i = 0; i < text.n; i++)
        size -= text.p[i] == '%' ? 2 : 0;
    char *encoded = span_dup(text), *decoded = curl_easy_unescape(NULL, encoded, 0, NULL);
    char *credential = decoded != NULL && strlen(decoded) == size ? xstrdup(decoded) : NULL;
    curl_free(decoded);
    free(encoded);
    return credential;
}

/* As for redis-cli, one word without a colon is the password. */
static const char *read_credentials(struct shared_url *url, struct span password)
{
    struct span user = span_contains(password, ":") ? span_cut(&password, ':') : SPAN_NONE;
    url->user = user.n > 0 ? decode_credential(user) : NULL;
    url->password = decode_credential(password);
    if (url->password == NULL || (user.n > 0 && url->user == NULL))
        return "has a % that is not followed by two hexadecimal digits (write %25)";
    return password.n == 0 && user.n == 0 ? "has an empty password (leave out the @)" : NULL;
}

/* The number in a part of the address, `absent` if it has none, or ULONG_MAX for other text. */
static unsigned long number_in(CURLU *parsed, CURLUPart which, unsigned long absent)
{
    char *part = NULL;
    curl_url_get(parsed, which, &part, 0);
    const char *digits = part == NULL ? "" : part + (part[0] == '/');
    unsigned long number = digits[0] == '\0' ? absent : strtoul(digits, NULL, 10);
    bool is_number = digits[strspn(digits, "0123456789")] == '\0';
    curl_free(part);
    return is_number ? number : ULONG_MAX;
}

static const char *read_server(struct shared_url *url, struct span server)
{
    const char *scheme = url->has_tls ? "rediss" : "redis", *problem = NULL;
    char *text = xformat("%s://%.*s", scheme, SPAN_ARG(server)), *host = NULL;
    CURLU *parsed = curl_url();
    CURLUcode rc = curl_url_set(parsed, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
    unsigned long port = number_in(parsed, CURLUPART_PORT, DEFAULT_PORT);
    unsigned long db = number_in(parsed, CURLUPART_PATH, 0);
    if (rc == CURLUE_BAD_PORT_NUMBER || port == 0) {
        problem = "has a port that is not a number from 1 to 65535";
    } else if (span_starts(server, "/") || curl_url_get(parsed, CURLUPART_HOST, &host, 0) != 0) {
        problem = "has no host " EXAMPLES;
    } else if (db > DB_MAX || strpbrk(text, "?#") != NULL) {
        problem = "can have only the number of a database after the port " EXAMPLES;
    } else {
        size_t bracket = host[0] == '[';
        url->host = span_dup((struct span){host + bracket, strlen(host) - 2 * bracket});
        url->port = (unsigned)port;
        url->db = (unsigned)db;
        url->shown = xformat("%s://%s:%lu/%lu", scheme, host, port, db);
    }
    curl_free(host);
    curl_url_cleanup(parsed);
    free(text);
    return problem;
}

static const char *read_socket(struct shared_url *url, struct span path)
{
    url->path = span_dup(path);
    url->shown = xformat("unix:%s", url->path);
    if (path.n >= sizeof((struct sockaddr_un){0}).sun_path)
        return "is too long for a unix socket (choose a path of at most 107 bytes)";
    return path.n == 0 ? "has no path " EXAMPLES : NULL;
}

const char *shared_url_parse(struct shared_url *url, struct span text)
{
    *url = (struct shared_url){0};
    struct span scheme = span_cut(&text, ':');
    if (span_is_nocase(scheme, "unix"))
        return read_socket(url, text);
    url->has_tls = span_is_nocase(scheme, "rediss");
    if ((!url->has_tls && !span_is_nocase(scheme, "redis")) || !span_starts(text, "//"))
        return "is not the address of a Redis or Valkey server " EXAMPLES;
#ifndef HAVE_HIREDIS_SSL
    if (url->has_tls)
        return "is a rediss:// address, but this build's hiredis has no TLS (build with hiredis "
               "1.0 or later, or use redis:// to a local TLS tunnel)";
#endif
    /* A password may hold "/" or "@" as they are, so libcurl gets only what follows it. */
    text = span_after(text, 2);
    const char *at = text.n > 0 ? memrchr(text.p, '@', text.n) : NULL;
    if (at == NULL)
        return read_server(url, text);
    const char *problem = read_credentials(url, span_between(text.p, at));
    return problem != NULL ? problem : read_server(url, span_between(at + 1, text.p + text.n));
}

void shared_url_free(struct shared_url *url)
{
    free(url->host);
    free(url->path);
    free(url->user);
    free(url->password);
    free(url->shown);
}

static char *read_shared_url(struct value_input *input)
{
    struct span path = input->text;
    bool is_socket = span_is_nocase(span_cut(&path, ':'), "unix") && path.n > 0;
    char *resolved = is_socket ? input_path(input, path) : NULL;
    char *text = resolved != NULL ? xformat("unix:%s", resolved) : span_dup(input->text);
    struct shared_url url;
    const char *problem = shared_url_parse(&url, span_of(text));
    shared_url_free(&url);
    free(resolved);
    if (problem == NULL)
        return text;
    free(text);
    return input_refuse(input, "%s", problem);
}

const struct value_type TYPE_SHARED_URL = {HOLDS_TEXT, SYNTAX_PLAIN, .read = read_shared_url};
