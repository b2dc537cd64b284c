#include "config/shared_url.h"

#include <sodium.h>
#include <sys/un.h>

#define EXAMPLES "(try redis://HOST:6379/0 or unix:PATH)"

enum { DEFAULT_PORT = 6379, DB_MAX = 1000000 };

/* NULL unless each "%" stands for a byte other than NUL. */
static char *decode_credential(struct span text)
{
    struct buf out = {0};
    for (size_t i = 0; i < text.n; i++) {
        unsigned char byte = (unsigned char)text.p[i];
        if (byte == '%' &&
            (text.n - i < 3 || sodium_hex2bin(&byte, 1, text.p + i + 1, 2, NULL, NULL, NULL) != 0 ||
             byte == 0)) {
            buf_free(&out);
            return NULL;
        }
        i += text.p[i] == '%' ? 2 : 0;
        buf_add_char(&out, (char)byte);
    }
    return buf_take(&out);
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

static bool read_number(struct span digits, unsigned max, unsigned *number)
{
    *number = 0;
    for (size_t i = 0; i < digits.n; i++)
        if (!is_digit(digits.p[i]) || (*number = *number * 10 + (digits.p[i] - '0')) > max)
            return false;
    return true;
}

static const char *read_server(struct shared_url *url, struct span rest)
{
    struct span port = span_cut(&rest, '/');
    bool is_bracketed = span_starts(port, "[") && span_contains(port, "]");
    struct span host = span_after(span_cut(&port, is_bracketed ? ']' : ':'), is_bracketed);
    port = span_after(port, is_bracketed && span_starts(port, ":"));
    if (host.n == 0 || !is_made_of(host, is_bracketed ? ":." : ".-_"))
        return "has no host " EXAMPLES;
    url->host = span_dup(host);
    url->port = DEFAULT_PORT;
    if (port.n > 0 && (!read_number(port, UINT16_MAX, &url->port) || url->port == 0))
        return "has a port that is not a number from 1 to 65535";
    if (!read_number(rest, DB_MAX, &url->db))
        return "can have only the number of a database after the port " EXAMPLES;
    url->shown =
        xformat("%s://%s%s%s:%u/%u", url->has_tls ? "rediss" : "redis", is_bracketed ? "[" : "",
                url->host, is_bracketed ? "]" : "", url->port, url->db);
    return NULL;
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
