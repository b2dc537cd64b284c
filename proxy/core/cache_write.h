/* What an upstream call does to the store: which answers are stored, and what it invalidates. */
#pragma once

#include "proxy/core/policy/registry.h"
#include "proxy/fleet/lease.h"

/* How long a cursor holds past the last moment at which its answer could be served. */
#define CURSOR_GRACE_MS (10 * 60 * 1000)

struct cache_write {
    bool by_key;      /* if not, a tool's answer is stored for its cursors alone */
    bool as_fallback; /* a method's result is stored under `fallback_key` too */
    struct key key, fallback_key;
    struct generations generations; /* as they were when the upstream was asked */
    uint64_t next_purge;            /* likewise */
    struct moment asked, answered;
    const char *not_stored;      /* why it will not be found by key, as in struct served; or NULL */
    char tags[16 * TAG_ID_SIZE]; /* for the entry; left empty if they do not fit */
    size_t tags_size;

    struct fleet *fleet;            /* NULL unless the answer may go to the shared store */
    struct fleet_position position; /* as it was when the call began */
    struct lease *lease;            /* owned; NULL unless the answer was sought there */
    struct blob *imported;          /* owned: the frame, if the answer came from there */
};

/* Turns off `by_key` and `as_fallback` where this response must not or need not be stored, and
 * sets `not_stored`. */
void cache_write_decide(struct cache_write *write, struct store *store, const struct policy *policy,
                        const struct cached_response *response);

/* The write, the response and the policy must live until `done`, which runs once, later. */
void cache_write_start(const struct cache_write *write, struct store *store,
                       const struct policy *policy, const struct cached_response *response,
                       void (*done)(void *context, bool stored), void *context);

/* Puts the answer in the shared store too, if it may go there. Then `done` runs once, later. */
bool cache_write_share(const struct cache_write *write, const struct policy *policy,
                       const struct cached_response *response, void (*done)(void *context),
                       void *context);

/* The answer must stay on this proxy, so others who wait for it ask for themselves. */
void cache_write_withhold(struct cache_write *write);
