#include "proxy/core/view/entry_copy.h"

#include "proxy/loop/work.h"

/* A job costs about as much as this many reads of a small entry. */
enum { READS_OF_POPULAR = 64 };

struct copy_job {
    struct response_job job;
    struct store *store;
    struct entry_range range;
    struct cached_response *out;
};

/* The key of a view is longer. */
#define KEY_OF_RANGE(range)                                                                        \
    ((struct span){(const char *)(uint64_t[]){(range)->id, (range)->part_count},                   \
                   2 * sizeof(uint64_t)})

static void copy_parts(void *context, const struct entry *entry)
{
    struct copy_job *copy = context;
    struct cached_response *out = copy->out;
    *out = (struct cached_response){.ttl_ms = entry->ttl_ms,
                                    .is_format_1 = entry->is_format_1,
                                    .is_packed = copy->range.is_packed};
    memcpy(out->parts, entry->parts, copy->range.part_count * sizeof *out->parts);
    if (copy->job.dir != NULL)
        cached_response_own(out, blob_in_file(copy->job.dir, out->parts, ENTRY_PARTS));
    else
        cached_response_copy(out, true);
}

static void make_copy(struct response_job *job, struct cached_response *out)
{
    struct copy_job *copy = CONTAINER_OF(job, struct copy_job, job);
    copy->out = out;
    if (!store_read_anywhere(copy->store, copy->range.id, copy->range.part_count, copy_parts,
                             copy) ||
        (copy->range.is_tool && !cached_response_read(out)))
        cached_response_free(out);
}

static void free_job(struct response_job *job)
{
    free(CONTAINER_OF(job, struct copy_job, job));
}

static bool start(struct response_cache *cache, const struct entry_range *range,
                  struct response_waiter *waiter)
{
    struct copy_job *copy = xmalloc(sizeof *copy);
    *copy =
        (struct copy_job){.job = {.cost = work_cost_of_copy(range->size),
                                  .size = range->size,
                                  .is_kept = true,
                                  .can_make_file = work_is_large(range->size) && !range->is_packed,
                                  .make = make_copy,
                                  .free = free_job},
                          .store = cache->store,
                          .range = *range};
    if (!response_cache_add(cache, KEY_OF_RANGE(range), &copy->job, waiter))
        return false;
    response_cache_run(&copy->job);
    return true;
}

bool entry_copy_count_read(struct read_counts *counts, uint64_t id)
{
    struct read_count *slot = &counts->slots[id % COUNT(counts->slots)];
    *slot = (struct read_count){id, slot->id == id ? slot->reads + 1 : 1};
    return slot->reads > READS_OF_POPULAR;
}

const struct cached_response *entry_copy_find(struct response_cache *cache,
                                              const struct entry_range *range)
{
    return response_cache_find(cache, KEY_OF_RANGE(range));
}

void entry_copy_note_demand(struct response_cache *cache, const struct entry_range *range)
{
    if (response_cache_note_demand(cache, KEY_OF_RANGE(range)))
        start(cache, range, NULL);
}

bool entry_copy_await(struct response_cache *cache, const struct entry_range *range,
                      struct response_waiter *waiter)
{
    return response_cache_join(cache, KEY_OF_RANGE(range), waiter) || start(cache, range, waiter);
}
