/*
 * What each server's proxies have counted, in stats.json of the cache directory. It outlives purges
 * and restarts. Any number of processes may add to it. Both functions block, and suit any thread.
 */
#pragma once

#include <stdint.h>

#include "base/buf.h"

enum figure {
    FIGURE_CALLS,         /* to the server's tools */
    FIGURE_HITS,          /* those of them that the cache answered */
    FIGURE_PAGES,         /* calls to the proxy's own tools: pages and queries */
    FIGURE_SAVED_MS,      /* the server's time for each answer, less what its caller waited */
    FIGURE_SERVER_TOKENS, /* of the server's own answer to each call */
    FIGURE_SENT_TOKENS,   /* of all that was sent in their place */
    FIGURE_COUNT,
};

/* The strings are plain text, and hold no secret. */
struct server_stats {
    char id[17];             /* from a hash of its command or address */
    char name[64];           /* its own; "" while unknown */
    char source[128];        /* its program without arguments, or the origin of its address */
    int64_t first_s, last_s; /* when figures were added, in Unix time */
    int64_t figures[FIGURE_COUNT];
};

#define STATS_SERVERS_MAX 256 /* one more drops the one that was used longest ago */

struct stats_file {
    struct server_stats servers[STATS_SERVERS_MAX]; /* the one that was used last comes first */
    size_t count;
};

/* Returns 0 or an errno value, which is EBADMSG for a damaged file. */
int stats_file_read(struct stats_file *file, const char *dir);

/* False if the file cannot be written now. A damaged one starts anew. */
bool stats_file_add(const char *dir, const struct server_stats *more);

/* Writes a JSON array, as the file has it. */
void stats_file_write(struct buf *out, const struct stats_file *file);
