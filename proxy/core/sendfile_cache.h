/*
 * Checked copies of large responses that are in demand, in files of their own. A hit on one needs
 * no checksum and no copy, since sendfile() hands its pages to the socket. LMDB's own file cannot
 * be used for that: it may reuse a page that a socket still holds.
 */
#pragma once

#include "proxy/core/cached_response.h"

#define SENDFILE_SLOTS 64

struct sendfile_cache {
    struct sendfile_cache_slot {
        uint64_t id, used_ms;
        unsigned sightings;
        struct cached_response response; /* without an owner until it is copied */
    } slots[SENDFILE_SLOTS];
    size_t size;
    const char *dir; /* borrowed */
    struct timer *timer;
};

void sendfile_cache_init(struct sendfile_cache *sendfile_cache, const char *dir);
void sendfile_cache_free(struct sendfile_cache *sendfile_cache);

/* The copy of this answer, or NULL; then `in_demand` says whether it is worth keeping. */
const struct cached_response *sendfile_cache_find(struct sendfile_cache *sendfile_cache,
                                                  uint64_t id, bool *in_demand);

/* Copies a response that has all its parts. */
const struct cached_response *sendfile_cache_add(struct sendfile_cache *sendfile_cache,
                                                 const struct cached_response *response);
