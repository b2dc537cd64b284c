#include "proxy/frontend/guard.h"

#include <arpa/inet.h>
#include <ctype.h>

enum host_kind { HOST_NAME, HOST_ADDRESS, HOST_LOOPBACK };

static struct span without_port(struct span authority)
{
    size_t n = authority.n;
    while (n > 0 && isdigit((unsigned char)authority.p[n - 1]))
        n--;
    return n > 0 && authority.p[n - 1] == ':' ? (struct span){authority.p, n - 1} : authority;
}

static bool read_address(int family, struct span text, void *address)
{
    char string[INET6_ADDRSTRLEN];
    if (text.n == 0 || text.n >= sizeof string)
        return false;
    memcpy(string, text.p, text.n);
    string[text.n] = '\0';
    return inet_pton(family, string, address) == 1;
}

static enum host_kind kind_of(struct span host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (read_address(AF_INET, host, &v4))
        return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? HOST_LOOPBACK
                                                                      : HOST_ADDRESS;
    if (span_starts(host, "[") && span_ends(host, "]") &&
        read_address(AF_INET6, (struct span){host.p + 1, host.n - 2}, &v6))
        return IN6_IS_ADDR_LOOPBACK(&v6) ? HOST_LOOPBACK : HOST_ADDRESS;
    return span_is_nocase(host, "localhost") ? HOST_LOOPBACK : HOST_NAME;
}

static bool is_listed(const struct strings *allowed, struct span value)
{
    for (size_t i = 0; i < allowed->count; i++)
        if (strcmp(allowed->items[i], "*") == 0 || span_is_nocase(value, allowed->items[i]))
            return true;
    return false;
}

bool guard_allows_host(const struct server_config *config, struct span host)
{
    struct span name = without_port(host);
    name.n -= span_ends(name, "."); /* the root of the DNS, spelled out */
    return kind_of(name) != HOST_NAME || is_listed(&config->allow_host, name) ||
           is_listed(&config->allow_host, host);
}

bool guard_allows_origin(const struct server_config *config, struct span origin)
{
    if (is_listed(&config->allow_origin, origin))
        return true;
    struct span scheme = span_cut(&origin, ':');
    return (span_is_nocase(scheme, "http") || span_is_nocase(scheme, "https")) &&
           span_starts(origin, "//") &&
           kind_of(without_port(span_after(origin, 2))) == HOST_LOOPBACK;
}

struct span guard_bearer_key(struct span authorization)
{
    struct span scheme = span_cut(&authorization, ' ');
    return span_is_nocase(scheme, "Bearer") ? span_trim(authorization) : SPAN_NONE;
}

static bool is_sign_of_page_or_relay(const struct http_field *field)
{
    static const char *const names[] = {
        "Origin",    "Referer",          "Forwarded",      "Via",
        "X-Real-IP", "CF-Connecting-IP", "True-Client-IP", "CDN-Loop"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (span_is_nocase(field->name, names[i]))
            return true;
    /* "none" is an address that the user typed. */
    return span_starts_nocase(field->name, "X-Forwarded-") ||
           (span_is_nocase(field->name, "Sec-Fetch-Site") && !span_is(field->value, "none"));
}

bool guard_is_direct(const struct http_request *request, bool is_local_socket)
{
    for (size_t i = 0; i < request->field_count; i++)
        if (is_sign_of_page_or_relay(&request->fields[i]))
            return false;
    /* By default, nginx adds no header to what it passes on, but speaks HTTP/1.0. */
    return !request->is_http10 &&
           (is_local_socket || kind_of(without_port(http_field(request, "Host"))) == HOST_LOOPBACK);
}

/* CORS */

void guard_add_cors_headers(struct exchange *x, struct span origin)
{
    http_add_header(x, "Access-Control-Allow-Origin", origin);
    http_add_header(x, "Access-Control-Expose-Headers",
                    SPAN("Age, Allow, Cache-Status, Content-Disposition, Envelope-Meta, ETag, "
                         "MCP-Protocol-Version, "
                         "Mcp-Session-Id, Retry-After, WWW-Authenticate"));
}

bool guard_is_preflight(const struct exchange *x)
{
    return x->request.method == HTTP_OPTIONS && http_field(&x->request, "Origin").p != NULL &&
           http_field(&x->request, "Access-Control-Request-Method").p != NULL;
}

void guard_answer_preflight(struct exchange *x)
{
    http_add_header(x, "Access-Control-Allow-Methods", SPAN("GET, HEAD, POST, DELETE"));

    /* No fixed list would do: tools name their own Mcp-Param-* headers, and "*" does not cover
     * Authorization. */
    struct span wanted = http_field(&x->request, "Access-Control-Request-Headers");
    if (wanted.n > 0)
        http_add_header(x, "Access-Control-Allow-Headers", wanted);
    if (http_field_lists(&x->request, "Access-Control-Request-Private-Network", "true"))
        http_add_header(x, "Access-Control-Allow-Private-Network", SPAN("true"));
    http_add_header(x, "Access-Control-Max-Age", SPAN("600"));
    http_reply(x, 204, NULL, NULL);
}
