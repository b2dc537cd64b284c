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
    ((struct span){(const char *)(uint64_t[]){(range)->id, (range)->depth}, 2 * sizeof(uint64_t)})

struct entry_range entry_range_of(const struct entry *entry, const struct cached_response *head,
                                  enum entry_depth depth, bool is_tool)
{
    if (!is_tool)
        return (struct entry_range){entry->id, READ_BODY, 1, entry->parts[0].n};
    return (struct entry_range){entry->id, depth, cached_response_parts_needed(head, depth),
                                cached_response_size_needed(head, entry, depth), true};
}

static bool load(struct cached_response *head, const struct entry *entry,
                 const struct entry_range *range, const char *dir)
{
    if (range->is_tool)
        return cached_response_load(head, entry, range->depth, dir);
    head->owner = dir != NULL ? blob_in_file(dir, entry->parts, 1) : blob_copy(entry->parts[0]);
    head->parts[0] = head->owner->bytes;
    return true;
}

bool entry_copy_now(struct cached_response *head, struct store *store, const struct entry *entry,
                    const struct entry_range *range)
{
    for (size_t i = range->is_tool; i < range->part_count; i++) /* a tool's head has been checked */
        if (entry->parts[i].n > 0 && !entry_part(store, entry, i, &(struct span){0}))
            return false;
    return load(head, entry, range, NULL) && store_read_is_intact(store);
}

static void copy_parts(void *context, const struct entry *entry)
{
    struct copy_job *copy = context;
    *copy->out = (struct cached_response){.ttl_ms = entry->ttl_ms};
    if (!copy->range.is_tool || cached_response_read_head(copy->out, entry))
        load(copy->out, entry, &copy->range, copy->job.dir);
}

static void make_copy(struct response_job *job, struct cached_response *out)
{
    struct copy_job *copy = CONTAINER_OF(job, struct copy_job, job);
    copy->out = out;
    if (!store_read_anywhere(copy->store, copy->range.id, copy->range.part_count, copy_parts, copy))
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
    *copy = (struct copy_job){.job = {.cost = work_cost_of_copy(range->size),
                                      .size = range->size,
                                      .is_kept = true,
                                      .can_make_file = work_is_large(range->size),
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
