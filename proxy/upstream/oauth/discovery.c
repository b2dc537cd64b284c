#include "proxy/upstream/oauth/discovery.h"

#include "proxy/upstream/http/url.h"
#include "proxy/upstream/oauth/oauth_http.h"
#include "proxy/upstream/oauth/oauth_parse.h"

#define PROBE_REVISION "2026-07-28"

/*
 * Makes a request without a token, to be told where to get one. It is tools/list, which changes
 * nothing and opens no session, and which servers guard even if they let `initialize` pass.
 */
static bool probe(struct challenge *challenge, const struct upstream_config *config,
                  struct buf *why)
{
    static const char *const headers[] = {
        "Accept: application/json, text/event-stream", "Content-Type: application/json",
        ("MCP-Protocol-Version: " PROBE_REVISION), "Mcp-Method: tools/list", NULL};
    static const char list[] =
        "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\",\"params\":{\"_meta\":{"
        "\"io.modelcontextprotocol/protocolVersion\":\"" PROBE_REVISION "\","
        "\"io.modelcontextprotocol/clientCapabilities\":{}}}}";
    struct oauth_request request = {config->url, list, headers, .wants_head_only = true};
    struct oauth_response response;
    bool good = oauth_http(config, &request, &response, why);
    if (good && (response.status == 404 || response.status == 405 || response.status / 100 == 3)) {
        /* HTTP+SSE and REST take no POST at their url, and only a GET follows a redirect. */
        oauth_response_free(&response);
        request.body = NULL;
        good = oauth_http(config, &request, &response, why);
    }
    *challenge = challenge_parse(buf_span(&response.challenges));
    oauth_response_free(&response);
    return good;
}

/* Sets `*document` from the first address that has one, or leaves it NULL. Frees the addresses. */
static bool fetch_first(json_t **document, struct strings *addresses,
                        const struct upstream_config *config, struct buf *why)
{
    bool good = true;
    for (size_t i = 0; good && *document == NULL && i < addresses->count; i++) {
        struct oauth_response response;
        good = oauth_http(config, &(struct oauth_request){addresses->items[i]}, &response, why);
        if (good && response.status == 200)
            *document = json_incref(response.json);
        oauth_response_free(&response);
    }
    strings_free(addresses);
    return good;
}

/* A document on the upstream's own origin is as safe to fetch as the upstream itself. */
static bool add_announced(struct strings *addresses, const char *announced, const char *url,
                          struct buf *why)
{
    char *resolved = url_within_origin(url, span_of(announced));
    if (resolved == NULL && !oauth_check_address("resource_metadata", announced, url, why))
        return false;
    strings_add(addresses, resolved != NULL ? resolved : xstrdup(announced));
    return true;
}

/* Leaves `*metadata` NULL for a server of revision 2025-03-26, which has none. */
static bool fetch_resource(json_t **metadata, const char *announced,
                           const struct upstream_config *config, struct buf *why)
{
    struct strings addresses = {0};
    if (announced != NULL && !add_announced(&addresses, announced, config->url, why))
        return false;
    char *origin = url_origin(config->url), *path = url_path(config->url);
    if (path[0] != '\0')
        strings_add(&addresses, xformat("%s/.well-known/oauth-protected-resource%s", origin, path));
    strings_add(&addresses, xformat("%s/.well-known/oauth-protected-resource", origin));
    free(origin);
    free(path);
    return fetch_first(metadata, &addresses, config, why) &&
           (*metadata == NULL || oauth_check_resource(*metadata, config->url, why));
}

static bool fetch_server(json_t **metadata, const char *issuer,
                         const struct upstream_config *config, struct buf *why)
{
    if (!oauth_check_address("authorization server", issuer, config->url, why))
        return false;
    struct strings addresses = {0};
    char *origin = url_origin(issuer), *path = url_path(issuer);
    strings_add(&addresses, xformat("%s/.well-known/oauth-authorization-server%s", origin, path));
    strings_add(&addresses, xformat("%s/.well-known/openid-configuration%s", origin, path));
    if (path[0] != '\0')
        strings_add(&addresses, xformat("%s%s/.well-known/openid-configuration", origin, path));
    free(origin);
    free(path);
    return fetch_first(metadata, &addresses, config, why);
}

/* Of the servers that the upstream lists: the configured issuer, or else the first on that issuer's
 * origin, or else the first. */
static const char *choose_server(const json_t *resource, const char *issuer)
{
    const json_t *servers = json_object_get(resource, "authorization_servers");
    const char *nearest = NULL;
    for (size_t i = 0; issuer != NULL && i < json_array_size(servers); i++) {
        const char *address = json_string_value(json_array_get(servers, i));
        if (oauth_same_issuer(address, issuer))
            return address;
        if (nearest == NULL && address != NULL && oauth_same_origin(address, issuer))
            nearest = address;
    }
    return nearest != NULL ? nearest : json_string_value(json_array_get(servers, 0));
}

static bool find_server(struct discovery *out, const json_t *resource,
                        const struct upstream_config *config, struct buf *why)
{
    const char *issuer = config->oauth.issuer;
    const char *address = resource != NULL ? choose_server(resource, issuer) : issuer;
    if (address != NULL && !fetch_server(&out->server, address, config, why))
        return false;
    if (out->server != NULL)
        return oauth_check_server(out->server, address, config, why);

    /* In revision 2025-03-26 the upstream's origin is the authorization server. */
    char *origin = url_origin(config->url);
    struct buf ignored = {0};
    if (resource == NULL)
        fetch_server(&out->server, origin, config, &ignored);
    bool good = out->server != NULL && oauth_check_server(out->server, origin, config, why);
    if (out->server == NULL && address != NULL)
        buf_printf(why, "the authorization server %.200s publishes no metadata", address);
    else if (out->server == NULL)
        buf_add_string(why, "the upstream publishes no OAuth metadata (if it wants a fixed key, "
                            "set header in [upstream]; if it uses OAuth, set issuer in [oauth])");
    buf_free(&ignored);
    free(origin);
    return good;
}

static char *resource_of(const json_t *metadata, const char *url)
{
    if (metadata != NULL)
        return xstrdup(oauth_member(metadata, "resource"));
    char *origin = url_origin(url), *path = url_path(url), *both = xformat("%s%s", origin, path);
    free(origin);
    free(path);
    return both;
}

bool discover(struct discovery *out, const struct upstream_config *config, struct buf *why)
{
    *out = (struct discovery){0};
    struct challenge challenge = {0};
    json_t *resource = NULL;
    bool good = probe(&challenge, config, why) &&
                fetch_resource(&resource, challenge.resource_metadata, config, why) &&
                find_server(out, resource, config, why);
    if (good) {
        out->resource = resource_of(resource, config->url);
        oauth_scope_add(&out->scope, challenge.scope);
        const json_t *supported = json_object_get(resource, "scopes_supported");
        for (size_t i = 0; challenge.scope == NULL && i < json_array_size(supported); i++)
            oauth_scope_add(&out->scope, json_string_value(json_array_get(supported, i)));
    }
    challenge_free(&challenge);
    json_decref(resource);
    return good;
}

void discovery_free(struct discovery *discovery)
{
    free(discovery->resource);
    free(discovery->scope);
    json_decref(discovery->server);
    *discovery = (struct discovery){0};
}
