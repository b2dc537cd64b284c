/*
 * Responses that take work to make, kept so that the work is done once: other views of an answer,
 * and checked copies of large entries. All who ask for one while it is being made wait for the same
 * job, and it stays for as long as anyone is reading it, and some seconds longer.
 *
 * A key includes the id of an answer, which never changes, so nothing here needs invalidating. It
 * is the store that says which answer is current.
 *
 * A response starts on the heap, where it counts against max_memory. A large one that is in demand
 * moves to an unlinked file, from which sendfile() hands its pages to the socket. Those files take
 * only the part of max_size that the store leaves free. LMDB's own file cannot be used in this way:
 * it may reuse a page that a socket still holds.
 */
#pragma once

#include <sys/queue.h>

#include "base/table.h"
#include "cache/store.h"
#include "proxy/core/entry/cached_response.h"

struct response_cache {
    struct store *store;       /* borrowed */
    const char *dir;           /* borrowed */
    const struct hooks *hooks; /* borrowed */
    struct table by_key;
    TAILQ_HEAD(, response_item) by_use; /* the least recently used first */
    size_t heap_size, file_size, file_count;
    struct timer *timer;
};

struct response_waiter {
    /* Runs once, from the loop, unless the waiter has left. `response` is NULL if the job failed.
     */
    void (*done)(struct response_waiter *waiter, const struct cached_response *response);

    struct response_item *item; /* NULL unless it is waiting */
    TAILQ_ENTRY(response_waiter) link;
};

struct response_job {
    size_t cost;        /* for work_run() */
    size_t size;        /* about that of the response; charged against max_memory meanwhile */
    bool is_kept;       /* else only those who waited get the response */
    bool can_make_file; /* then `size` is exact */

    /* On any thread. Sets `out`, or leaves it without an owner if it fails. */
    void (*make)(struct response_job *job, struct cached_response *out);
    void (*free)(struct response_job *job);

    /* May be NULL. Runs on the loop once the response is made. If it returns true, nobody gets the
     * response until the job calls response_cache_publish(), or response_cache_run() for another.
     */
    bool (*hold)(struct response_job *job, const struct cached_response *response);

    /* The cache sets these. Unless `dir` is NULL, `make` puts the response in a file there. */
    const char *dir;
    struct response_item *item;
};

void response_cache_init(struct response_cache *cache, struct store *store, const char *dir);

/* No job may be left in the pool. Call it before the store is closed. */
void response_cache_free(struct response_cache *cache);

/* The finished response, or NULL. It is valid until the next call to the cache. */
const struct cached_response *response_cache_find(struct response_cache *cache, struct span key);

/* Counts a use of a response that was not found. True once it is asked for often enough to be worth
 * making, unless it is being made. */
bool response_cache_note_demand(struct response_cache *cache, struct span key);

/* False unless the response is being made. */
bool response_cache_join(struct response_cache *cache, struct span key,
                         struct response_waiter *waiter);
void response_cache_leave(struct response_waiter *waiter);

/*
 * Takes a job for a response that is neither there nor being made, which others can then join.
 * `waiter` may be NULL. If max_memory has no room for it, frees the job and returns false.
 */
bool response_cache_add(struct response_cache *cache, struct span key, struct response_job *job,
                        struct response_waiter *waiter);

/* Runs an added job, once it has its input. It is skipped if all its waiters have left by then. */
void response_cache_run(struct response_job *job);

void response_cache_publish(struct response_job *job);
