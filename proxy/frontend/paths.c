#include "proxy/frontend/paths.h"

#include <assert.h>
#include <curl/curl.h>
#include <limits.h>

#include "config/rule.h"
#include "config/value.h"

#define TOOLS_PREFIX "/tools/"

static const char *const own_paths[ROUTE_ENDPOINT] = {
    [ROUTE_MCP] = "/mcp",           [ROUTE_SSE] = "/sse",
    [ROUTE_MESSAGES] = "/messages", [ROUTE_OPENAPI] = "/openapi.json",
    [ROUTE_HEALTH] = "/healthz",    [ROUTE_READY] = "/readyz",
    [ROUTE_METRICS] = "/metrics",   [ROUTE_STATUS] = "/status",
    [ROUTE_CACHE] = "/-/cache",
};

void url_decode(struct buf *out, struct span text)
{
    if (!span_contains(text, "%")) { /* as on most hits, which then allocate nothing */
        buf_add(out, text);
        return;
    }
    assert(text.n <= INT_MAX);
    int size;
    char *decoded = curl_easy_unescape(NULL, text.p, (int)text.n, &size);
    assert(decoded != NULL);
    buf_add_bytes(out, decoded, (size_t)size);
    curl_free(decoded);
}

void url_decode_query(struct buf *out, struct span text)
{
    while (span_contains(text, "+")) {
        url_decode(out, span_cut(&text, '+'));
        buf_add_char(out, ' ');
    }
    url_decode(out, text);
}

void url_encode(struct buf *out, struct span text)
{
    assert(text.n <= HTTP_HEAD_MAX); /* libcurl gives up at some megabytes */
    if (text.n == 0)                 /* libcurl would call strlen() */
        return;
    char *encoded = curl_easy_escape(NULL, text.p, (int)text.n);
    assert(encoded != NULL);
    buf_add_string(out, encoded);
    curl_free(encoded);
}

enum route route_of(struct span path)
{
    path.n -= span_ends(path, "/");
    if (path.n < 2)
        return ROUTE_ENDPOINT;
    enum route route = ROUTE_MCP;
    /* All begin with a slash, and the next byte settles most comparisons. */
    while (route < ROUTE_ENDPOINT &&
           (path.p[1] != own_paths[route][1] || !span_is(path, own_paths[route])))
        route++;
    return route;
}

void route_read_endpoint(struct buf *name, const struct config *config, struct span path)
{
    path.n -= span_ends(path, "/");
    const char *configured = rule_endpoint_at(config, path);
    name->n = 0;
    if (configured == NULL && span_contains(path, "%")) {
        url_decode(name, path);
        configured = rule_endpoint_at(config, buf_span(name));
    }

    name->n = 0;
    if (configured != NULL)
        buf_add_string(name, configured);
    else if (span_starts(path, TOOLS_PREFIX))
        url_decode(name, span_after(path, strlen(TOOLS_PREFIX)));
    else
        url_decode(name, span_after(path, span_starts(path, "/")));
}

const struct page_config *route_find_page(const struct config *config, struct span path)
{
    if (config->page_count == 0)
        return NULL;
    path.n -= span_ends(path, "/");
    const struct page_config *page = config_page_at(config, path);
    if (page != NULL || !span_contains(path, "%"))
        return page;
    struct buf decoded = {0};
    url_decode(&decoded, path);
    page = config_page_at(config, buf_span(&decoded));
    buf_free(&decoded);
    return page;
}

static bool is_configured(const struct config *config, struct span path)
{
    path.n -= span_ends(path, "/");
    return rule_endpoint_at(config, path) != NULL || config_page_at(config, path) != NULL;
}

bool route_take_open_webui(const struct config *config, struct span *path)
{
    if (!span_starts(*path, OPEN_WEBUI_PREFIX "/") || is_configured(config, *path))
        return false;
    *path = span_after(*path, strlen(OPEN_WEBUI_PREFIX));
    return true;
}

/* OpenID Connect puts the segment after the server's own path, and OAuth before it. */
bool route_is_well_known(const struct config *config, struct span path)
{
    return span_contains(path, "/.well-known/") && !is_configured(config, path);
}

void route_write_path(struct buf *out, const struct config *config, struct span name)
{
    struct buf path = {0}, reached = {0};
    buf_add_char(&path, '/');
    url_encode(&path, name);
    route_read_endpoint(&reached, config, buf_span(&path));
    bool direct = route_of(buf_span(&path)) == ROUTE_ENDPOINT &&
                  route_find_page(config, buf_span(&path)) == NULL &&
                  span_equal(buf_span(&reached), name);
    buf_add_string(out, direct ? "/" : TOOLS_PREFIX);
    url_encode(out, name);
    buf_free(&path);
    buf_free(&reached);
}

bool route_prefix(struct span *prefix, const struct config *config,
                  const struct http_request *request)
{
    const char *base = config->server.base_path;
    *prefix = base != NULL ? span_of(base) : http_field(request, "X-Forwarded-Prefix");
    bool is_valid = prefix->n == 0 || is_path_prefix(*prefix);
    prefix->n -= span_ends(*prefix, "/");
    return is_valid;
}

struct span route_without_base(const struct config *config, struct span path)
{
    struct span base = span_of(config->server.base_path);
    base.n -= span_ends(base, "/");
    bool is_below = base.n > 0 && path.n > base.n + 1 && path.p[base.n] == '/' &&
                    memcmp(path.p, base.p, base.n) == 0;
    return is_below ? span_after(path, base.n) : path;
}
