#include "proxy/core/view/result_write.h"

#include "proxy/core/hooks.h"

enum { RESULT_WAIT_MS = 2000 };

struct result_write {
    struct blob *owner; /* a reference to the entry's parts */
    char *endpoint;
    struct buf tags; /* those of its source, with which it is invalidated */
    struct entry entry;
};

/* `tags` may be NULL. The entry's own spans are no longer valid when this returns. */
static bool find(struct store *store, uint64_t id, struct entry *entry, struct buf *tags)
{
    store_read_begin(store);
    bool is_found = store_find_id(store, id, entry);
    if (is_found && tags != NULL)
        buf_add(tags, entry->tags);
    store_read_end(store);
    return is_found;
}

bool result_is_stored(struct store *store, const struct cached_response *result)
{
    struct entry entry;
    return find(store, result->id, &entry, NULL);
}

static void free_write(void *context)
{
    struct result_write *write = context;
    blob_unref(write->owner);
    free(write->endpoint);
    buf_free(&write->tags);
    free(write);
}

bool result_write_start(const struct response_cache *cache, const struct cached_response *result,
                        uint64_t source_id, struct span endpoint, struct wait *wait)
{
    struct entry source;
    struct buf tags = {0};
    if (!find(cache->store, source_id, &source, &tags))
        return false;
    struct result_write *write = xmalloc(sizeof *write);
    *write = (struct result_write){blob_ref(result->owner), span_dup(endpoint), tags};
    write->entry = (struct entry){.id = result->id,
                                  .stored = source.stored,
                                  .serve_ms = source.serve_ms,
                                  .keep_ms = source.keep_ms,
                                  .endpoint = span_of(write->endpoint),
                                  .tags = buf_span(&tags),
                                  .source_id = source_id};
    cached_response_to_entry(result, &write->entry);
    struct barrier *barrier = barrier_new(wait, RESULT_WAIT_MS, free_write, write);
    for (EACH_FEATURE(feature, cache->hooks, store_result))
        feature->store_result(feature, &write->entry, barrier);
    store_put(cache->store, NULL, &write->entry, barrier_on_stored, barrier);
    return true;
}
