/* Putting a new answer in the store, and the reasons for which it may not go there. */
#pragma once

#include "proxy/core/policy/policy.h"

/* How long a cursor holds past the last moment at which its answer could be served. */
#define CURSOR_GRACE_MS (24 * 60 * 60 * 1000)

/* What may be stored of an answer. Each includes those before it. */
enum storage {
    STORE_FOR_CURSORS, /* on this proxy, if a caller's view needs that */
    STORE_SHAREABLE,   /* for the cursors of other proxies too, and as a method's fallback */
    STORE_BY_KEY,
};

/* Why an answer will not be found by its key. docs/caching.md explains their names. */
enum not_stored {
    NOT_STORED_NONE,
    NOT_STORED_FAILURE,
    NOT_STORED_NO_CACHE,
    NOT_STORED_SUSPECT,
    NOT_STORED_MAY_BE_FAILURE,
    NOT_STORED_PRIVATE,       /* it is for its first caller only */
    NOT_STORED_PRIVATE_MAYBE, /* it may be, but those who wait would fare no better alone */
    NOT_STORED_TOOL_ERROR,    /* a working tool's own failure, such as 400 */
    NOT_STORED_NO_TTL,
    NOT_STORED_INVALIDATED,
    NOT_STORED_PURGED,
    NOT_STORED_SUPERSEDED,
    NOT_STORED_TOO_LARGE,
    NOT_STORED_STORE_UNUSABLE,
};

/* Its name is NULL for NOT_STORED_NONE. */
extern const struct not_stored_reason {
    const char *name;
    enum storage at_most;
} not_stored_reasons[];

struct cache_write {
    enum storage storage;
    bool as_fallback; /* a method's result is stored under `fallback_key` too */
    struct key key, fallback_key;
    struct generations generations; /* as they were when the upstream was asked */
    uint64_t next_purge;            /* likewise */
    bool is_final;                  /* its watches are not to invalidate it */
    struct moment asked, answered;
    char tags[16 * TAG_ID_SIZE]; /* for the entry; left empty if they do not fit */
    size_t tags_size;
    struct blob *imported; /* owned: the frame, if another proxy has fetched the answer */
};

/* Looks at what the store holds now. Returns why the response must not or cannot go under its key,
 * and turns `as_fallback` off if the stored one is as good. */
enum not_stored cache_write_check(struct cache_write *write, struct store *store,
                                  const struct policy *policy,
                                  const struct cached_response *response);

/* Writes an entry's `tags` into an empty buffer, so that its cursors and `cache show` can tell when
 * it has been invalidated. */
void entry_note_tags(struct buf *note, struct store *store, const struct policy *policy,
                     bool is_final);

/* The entry for the fleet's store. It borrows from all three. */
struct entry cache_write_shared_entry(const struct cache_write *write, const struct policy *policy,
                                      const struct cached_response *response);

/* The write, the response and the policy must live until `done`, which runs once, later. */
void cache_write_start(struct cache_write *write, struct store *store, const struct policy *policy,
                       const struct cached_response *response,
                       void (*done)(void *context, bool stored), void *context);
