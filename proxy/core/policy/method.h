/* What is particular to each MCP request that is no tool call. No I/O. */
#pragma once

#include "base/key.h"
#include "proxy/upstream/upstream.h"

#define METHOD_TTL_MAX_MS (UINT64_C(30) * 24 * 60 * 60 * 1000)
#define METHOD_COUNT 9

struct method {
    const char *name;

    /* The notification that invalidates its cached results, or "" if only a restart does. NULL if
     * its results have no ttlMs and cacheScope, and so are never cached. */
    const char *invalidated_by;

    bool has_fallback; /* its last result is stored, to be served while the upstream is down */
    bool is_endless;   /* it waits by design, so it has no timeout */
};

/* The last one stands for all methods that are not among the others. */
extern const struct method methods[METHOD_COUNT];

size_t method_index(struct span name);

static inline bool method_has_cache_hints(struct span name)
{
    return methods[method_index(name)].invalidated_by != NULL;
}

/* Whether a notification's method (a JSON string) invalidates the results of this method. */
bool method_is_invalidated(const struct method *method, struct span notification);

/* Servers list by the client's era and capabilities, so those are in a result's key. They are not
 * in a fallback's, which is better than nothing for any client. */
struct key method_key(const struct config *config, const struct caller *caller, struct span name,
                      struct span params, bool is_fallback);

/* How long a result may be cached. A private one needs a caller with forwarded headers, since no
 * other callers can be told apart. */
uint64_t method_ttl_ms(struct span result, bool has_identity);
