#include "proxy/upstream/connection/dialect.h"

const struct dialect_traits dialects[DIALECT_COUNT] = {
    [DIALECT_CHILD] = {"server/discover", &child_transport, PROTOCOL_AUTO, ERA_MODERN, true},
    [DIALECT_CHILD_LEGACY] = {"initialize", &child_transport, PROTOCOL_AUTO, ERA_LEGACY, true},
    [DIALECT_HTTP_MODERN] = {"server/discover", &streamable_transport, PROTOCOL_HTTP, ERA_MODERN},
    [DIALECT_HTTP_LEGACY] = {"initialize", &streamable_transport, PROTOCOL_HTTP, ERA_LEGACY},
    [DIALECT_SSE] = {"HTTP+SSE", &sse_transport, PROTOCOL_SSE, ERA_LEGACY},
    [DIALECT_REST] = {"openapi.json", &rest_transport, PROTOCOL_REST, ERA_MODERN},
};

static bool is_allowed(const struct upstream_context *upstream, enum dialect dialect)
{
    if (upstream_is_child(upstream) || dialects[dialect].transport == &child_transport)
        return upstream_is_child(upstream) && dialects[dialect].transport == &child_transport;
    return upstream->config.protocol == PROTOCOL_AUTO ||
           upstream->config.protocol == dialects[dialect].protocol;
}

enum dialect dialect_next(const struct upstream_context *upstream, enum era preferred,
                          unsigned tried)
{
    const enum dialect order[] = {
        upstream->known[preferred],
        preferred == ERA_MODERN ? DIALECT_CHILD : DIALECT_CHILD_LEGACY,
        preferred == ERA_MODERN ? DIALECT_CHILD_LEGACY : DIALECT_CHILD,
        preferred == ERA_MODERN ? DIALECT_HTTP_MODERN : DIALECT_HTTP_LEGACY,
        preferred == ERA_MODERN ? DIALECT_HTTP_LEGACY : DIALECT_HTTP_MODERN,
        DIALECT_SSE,
        DIALECT_REST,
    };
    for (size_t i = 0; i < COUNT(order); i++)
        if (order[i] != DIALECT_UNKNOWN && (tried & 1U << order[i]) == 0 &&
            is_allowed(upstream, order[i]))
            return order[i];
    return DIALECT_UNKNOWN;
}

bool dialect_may_be_wrong(const struct upstream_context *upstream, const struct failure *failure)
{
    if (failure->kind == FAILURE_UNREACHABLE || failure->kind == FAILURE_DENIED)
        return false;
    if (upstream_is_child(upstream))
        return failure->kind != FAILURE_BAD; /* which means that it has refused both eras */
    return failure->http_status != 429 &&
           (failure->http_status < 502 || failure->http_status > 504);
}

void dialect_remember(struct upstream_context *upstream, enum era preferred, enum dialect dialect,
                      enum era spoken)
{
    if (upstream_is_child(upstream))
        dialect = spoken == ERA_MODERN ? DIALECT_CHILD : DIALECT_CHILD_LEGACY;
    if (upstream->known[preferred] != DIALECT_UNKNOWN && upstream->known[preferred] != dialect)
        upstream->known[!preferred] = DIALECT_UNKNOWN; /* another server has taken the address */
    upstream->known[preferred] = dialect;
    if (dialect == DIALECT_SSE || dialect == DIALECT_REST)
        upstream->known[!preferred] = dialect;
}

bool dialect_is_stateless(const struct upstream_context *upstream, enum era preferred)
{
    return upstream->known[preferred] == DIALECT_HTTP_MODERN ||
           upstream->known[preferred] == DIALECT_REST;
}
