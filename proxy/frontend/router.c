#include "proxy/frontend/router.h"

#include "proxy/frontend/guard.h"
#include "proxy/frontend/ops/ops.h"
#include "proxy/frontend/paths.h"
#include "proxy/frontend/rest/openapi.h"
#include "proxy/frontend/rest/rest.h"

#define CHALLENGE "Bearer realm=\"ergo-mcp-proxy\""

static bool speaks_mcp(enum route route)
{
    return route == ROUTE_MCP || route == ROUTE_SSE || route == ROUTE_MESSAGES;
}

enum access { ACCESS_ANYONE, ACCESS_CLIENT, ACCESS_ADMIN };

/* There is no default, so that the compiler asks about each new route. */
static enum access access_of(enum route route)
{
    switch (route) {
    case ROUTE_HEALTH:
    case ROUTE_READY:
        return ACCESS_ANYONE;
    case ROUTE_MCP:
    case ROUTE_SSE:
    case ROUTE_MESSAGES:
    case ROUTE_OPENAPI:
    case ROUTE_ENDPOINT:
        return ACCESS_CLIENT;
    case ROUTE_METRICS:
    case ROUTE_STATUS:
    case ROUTE_CACHE:
        break;
    }
    return ACCESS_ADMIN;
}

static void refuse(const struct router *router, struct exchange *x, int status, const char *why)
{
    if (speaks_mcp(route_of(x->request.path)))
        mcp_refuse(x, status, why);
    else
        rest_refuse(router->core, x, status, why);
}

static void forbid(struct router *router, struct exchange *x, const char *header, const char *key)
{
    char *why = xformat("%s \"%.*s\" is not allowed; to accept it, add it to %s in [server]",
                        header, SPAN_ARG(http_field(&x->request, header)), key);
    refuse(router, x, 403, why);
    free(why);
}

/* Each of these three either returns true, or replies. */

static bool admit_origin(struct router *router, struct exchange *x)
{
    struct span origin = http_field(&x->request, "Origin");
    if (origin.p != NULL || rest_is_read(x))
        http_add_header(x, "Vary", SPAN("Origin"));
    if (origin.p == NULL)
        return true;
    if (!guard_allows_origin(&router->core->settings->config->server, origin)) {
        forbid(router, x, "Origin", "allow_origin");
        return false;
    }
    guard_add_cors_headers(x, origin);
    return true;
}

static bool admit_host(struct router *router, struct exchange *x)
{
    struct span host = http_field(&x->request, "Host");
    if (x->is_local_socket || host.p == NULL ||
        guard_allows_host(&router->core->settings->config->server, host))
        return true;
    forbid(router, x, "Host", "allow_host");
    return false;
}

static bool admit_key(struct router *router, struct exchange *x, enum access access)
{
    const struct clients *clients = &router->core->clients;
    if (access == ACCESS_ANYONE || clients_admit(clients, x->credential)) {
        const struct client *client = client_of(x->credential);
        if (access != ACCESS_ADMIN || client_is_admin(client))
            return true;
        client_log_refusal(client, "it has no admin = on");
        refuse(router, x, 403, "This route is for clients that have admin = on");
        return false;
    }
    struct span given = guard_bearer_key(http_field(&x->request, "Authorization"));
    client_log_refusal(NULL, "%s", given.n > 0 ? "its key is not valid" : "it has no key");
    http_add_header(x, "WWW-Authenticate",
                    given.n > 0 ? SPAN(CHALLENGE ", error=\"invalid_token\"") : SPAN(CHALLENGE));
    enum route route = route_of(x->request.path);
    bool is_browser = rest_is_read(x) && http_field_lists(&x->request, "Accept", "text/html");
    if (is_browser && route == ROUTE_STATUS)
        ops_serve_status_sign_in(x);
    else if (is_browser && !speaks_mcp(route) && given.n == 0)
        ops_serve_sign_in(x);
    else if (given.n > 0)
        refuse(router, x, 401, "The key is not this proxy's api_key");
    else
        refuse(router, x, 401, "This proxy has an api_key; send \"Authorization: Bearer KEY\"");
    return false;
}

static bool admit(void *context, struct exchange *x)
{
    struct router *router = context;
    x->request.path = route_without_base(router->core->settings->config, x->request.path);
    enum route route = route_of(x->request.path);
    enum access access = access_of(route);
    if (!admit_origin(router, x) || (access != ACCESS_ANYONE && !admit_host(router, x)))
        return false;
    if (guard_is_preflight(x)) { /* which browsers send without the key */
        guard_answer_preflight(x);
        return false;
    }
    /* A client that got 401 here would report a broken OAuth server, and not a missing key. */
    if (route == ROUTE_ENDPOINT &&
        route_is_well_known(router->core->settings->config, x->request.path)) {
        refuse(router, x, 404, "This proxy has no OAuth metadata, nor anything else at this path");
        return false;
    }
    const struct clients *clients = &router->core->clients;
    if (clients->needs_key)
        x->credential = clients_authenticate(
            clients, guard_bearer_key(http_field(&x->request, "Authorization")));
    return admit_key(router, x, access);
}

static struct ops ops_of(const struct router *router)
{
    return (struct ops){router->core, http_server_connections(router->server),
                        mcp_sessions(router->mcp)};
}

/* It shows every caller's answers, so without an api_key it is for this machine's operator only. */
static void serve_cache(struct router *router, struct exchange *x)
{
    if (router->core->clients.needs_key ||
        (http_peer_is_local(x) && guard_is_direct(&x->request, x->is_local_socket)))
        ops_serve_cache(router->core, x);
    else
        refuse(router, x, 403,
               "Without an api_key in [server], /-/cache serves only HTTP/1.1 requests on "
               "loopback that no browser page or relay sent");
}

/* Below Open WebUI's prefix are only the document, the tools and the pages. */
static void serve_endpoint(struct core *core, struct exchange *x)
{
    bool for_open_webui = route_take_open_webui(core->settings->config, &x->request.path);
    if (for_open_webui && route_of(x->request.path) == ROUTE_OPENAPI && rest_is_read(x))
        openapi_serve(core, x, true);
    else
        rest_serve(core, x, for_open_webui);
}

static void serve(void *context, struct exchange *x)
{
    struct router *router = context;
    enum route route = route_of(x->request.path);
    if (!admit_key(router, x, access_of(route))) /* again: a reload may have come before the body */
        return;
    if (route != ROUTE_ENDPOINT && route != ROUTE_CACHE && !speaks_mcp(route) && !rest_is_read(x)) {
        http_add_header(x, "Allow", SPAN("GET, HEAD"));
        refuse(router, x, 405,
               "This route is the proxy's own and takes GET; a tool of the same name is at "
               "/tools/NAME");
        return;
    }
    switch (route) {
    case ROUTE_MCP:
        mcp_serve(router->mcp, x);
        break;
    case ROUTE_SSE:
        mcp_serve_sse(router->mcp, x);
        break;
    case ROUTE_MESSAGES:
        mcp_serve_messages(router->mcp, x);
        break;
    case ROUTE_HEALTH:
        ops_serve_health(x);
        break;
    case ROUTE_READY:
        ops_serve_readiness(router->core, x);
        break;
    case ROUTE_OPENAPI:
        openapi_serve(router->core, x, false);
        break;
    case ROUTE_METRICS:
        ops_serve_metrics(ops_of(router), x);
        break;
    case ROUTE_STATUS:
        ops_serve_status(ops_of(router), x);
        break;
    case ROUTE_CACHE:
        serve_cache(router, x);
        break;
    case ROUTE_ENDPOINT:
        serve_endpoint(router->core, x);
        break;
    }
}

/* The server may refuse a head before admit() has seen it, and a page should still learn why. */
static void refuse_for_server(void *context, struct exchange *x, int status, const char *why)
{
    struct router *router = context;
    x->request.path = route_without_base(router->core->settings->config, x->request.path);
    if (x->headers.n > 0 || admit_origin(context, x))
        refuse(context, x, status, why);
}

struct http_handler router_handler(struct router *router)
{
    return (struct http_handler){admit, serve, refuse_for_server, router};
}
