/* The dialects that an upstream may speak, and the order in which to try them. */
#pragma once

#include "proxy/upstream/transport/transport.h"

struct dialect_traits {
    const char *name;
    const struct transport_type *transport;
    enum protocol protocol; /* the setting that allows it, besides `auto` */
    enum era first;         /* the era of the opening request */
    bool falls_back;        /* to the other era, on the same transport */
};

extern const struct dialect_traits dialects[DIALECT_COUNT];

/* The likeliest one that has no bit in `tried`, or DIALECT_UNKNOWN. */
enum dialect dialect_next(const struct upstream_context *upstream, enum era preferred,
                          unsigned tried);

/* Whether another dialect might work where one has failed in this way. */
bool dialect_may_be_wrong(const struct upstream_context *upstream, const struct failure *failure);

void dialect_remember(struct upstream_context *upstream, enum era preferred, enum dialect dialect,
                      enum era spoken);

/* Whether the upstream is known to keep nothing for a client that prefers this era. */
bool dialect_is_stateless(const struct upstream_context *upstream, enum era preferred);
