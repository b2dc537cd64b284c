/* The rule for an endpoint: every [endpoint] section that matches its name, merged key by key. */
#pragma once

#include "config/config.h"
#include "config/tool_name.h"

/* What the upstream's tool lists have said of a tool. Different callers may get different lists, so
 * several bits may be set. None is the same as HINT_NOTHING. */
enum tool_hints {
    HINT_WRITES = 1,    /* annotations that say so */
    HINT_READ_ONLY = 2, /* readOnlyHint */
    HINT_NOTHING = 4,
    HINT_UNLISTED = 8, /* it may be in a list that we have not seen, and say anything there */
};

/* A glob gives lifetimes only to a tool with EFFECT_READS that is not HINT_UNLISTED. With
 * --no-cache every lifetime is 0. */
void rule_resolve(struct rule *rule, const struct config *config, const char *endpoint,
                  unsigned hints);

/* The same, for a caller that has kept what the name says. */
void rule_resolve_with(struct rule *rule, const struct config *config, const char *endpoint,
                       unsigned hints, struct tool_name name);

void rule_free(struct rule *rule);

/* False of a tool that writes or waits, and of one of which nothing is known. */
static inline bool rule_is_known_read(const struct rule *rule)
{
    return !rule->is_write;
}

static inline bool rule_invalidates(const struct rule *rule)
{
    return rule->is_write || rule->invalidates.count > 0;
}

/* Writes the keys that differ from their defaults, as "ttl 5m, invalidate_on tip", for people. */
void rule_describe(struct buf *out, const struct rule *rule);

/* Whether any section that covers the endpoint has the key `ttl`, even with the value 0. */
bool rule_has_ttl_key(const struct config *config, const char *endpoint);

bool rule_name_is_glob(const char *name);

/* Whether a name or glob, as section headers and `invalidates` hold them, covers an endpoint. */
bool rule_name_matches(const char *name_or_glob, const char *endpoint);

/* The endpoint that has this `path`, or NULL. */
const char *rule_endpoint_at(const struct config *config, struct span path);

/* Whether [endpoint *], --ttl or --read-ttl asks for all tools that read to be cached. */
bool rule_any_catch_all_ttl(const struct config *config);

/* Whether any section sets a budget or a query, and so may send less than a whole answer. */
bool rule_any_budget(const struct config *config);

/* Visits each name or glob in each [endpoint] header, with its line (0 for the one of --ttl). */
void rule_each_name(const struct config *config,
                    void (*visit)(void *context, const char *name, unsigned line), void *context);

/* Whether some section caches answers. */
bool rule_any_ttl(const struct config *config);
