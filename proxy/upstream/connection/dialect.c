#include "proxy/upstream/connection/dialect.h"

static const struct dialect_traits traits[DIALECT_COUNT] = {
    [DIALECT_CHILD] = {"server/discover", &child_transport, PROTOCOL_AUTO, ERA_MODERN, true},
    [DIALECT_CHILD_LEGACY] = {"initialize", &child_transport, PROTOCOL_AUTO, ERA_LEGACY, true},
    [DIALECT_HTTP_MODERN] = {"server/discover", &streamable_transport, PROTOCOL_HTTP, ERA_MODERN},
    [DIALECT_HTTP_LEGACY] = {"initialize", &streamable_transport, PROTOCOL_HTTP, ERA_LEGACY},
    [DIALECT_SSE] = {"HTTP+SSE", &sse_transport, PROTOCOL_SSE, ERA_LEGACY},
    [DIALECT_REST] = {"openapi.json", &rest_transport, PROTOCOL_REST, ERA_MODERN},
};

const struct dialect_traits *dialect_traits(enum dialect dialect)
{
    return &traits[dialect];
}

static bool is_allowed(const struct site *site, enum dialect dialect)
{
    if (site_is_child(site) || traits[dialect].transport == &child_transport)
        return site_is_child(site) && traits[dialect].transport == &child_transport;
    return site->config.protocol == PROTOCOL_AUTO ||
           site->config.protocol == traits[dialect].protocol;
}

enum dialect dialect_next(const struct site *site, enum era preferred, unsigned tried)
{
    const enum dialect order[] = {
        site->known[preferred],
        DIALECT_CHILD,
        DIALECT_CHILD_LEGACY,
        preferred == ERA_MODERN ? DIALECT_HTTP_MODERN : DIALECT_HTTP_LEGACY,
        preferred == ERA_MODERN ? DIALECT_HTTP_LEGACY : DIALECT_HTTP_MODERN,
        DIALECT_SSE,
        DIALECT_REST,
    };
    for (size_t i = 0; i < COUNT(order); i++)
        if (order[i] != DIALECT_UNKNOWN && (tried & 1U << order[i]) == 0 &&
            is_allowed(site, order[i]))
            return order[i];
    return DIALECT_UNKNOWN;
}

bool dialect_may_be_at_fault(const struct site *site, const struct fault *fault)
{
    if (fault->kind == FAULT_UNREACHABLE || fault->kind == FAULT_DENIED)
        return false;
    if (site_is_child(site))
        return fault->kind != FAULT_BAD; /* which means that it has refused both eras */
    return fault->http_status != 429 && (fault->http_status < 502 || fault->http_status > 504);
}

void dialect_remember(struct site *site, enum era preferred, enum dialect dialect, enum era spoken)
{
    if (site_is_child(site))
        dialect = spoken == ERA_MODERN ? DIALECT_CHILD : DIALECT_CHILD_LEGACY;
    if (site->known[preferred] != DIALECT_UNKNOWN && site->known[preferred] != dialect)
        site->known[!preferred] = DIALECT_UNKNOWN; /* another server has taken the address */
    site->known[preferred] = dialect;
    if (dialect == DIALECT_SSE || dialect == DIALECT_REST)
        site->known[!preferred] = dialect;
}

bool dialect_is_stateless(const struct site *site, enum era preferred)
{
    return site->known[preferred] == DIALECT_HTTP_MODERN || site->known[preferred] == DIALECT_REST;
}
