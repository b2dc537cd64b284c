#include "proxy/core/view/response_cache.h"

#include "base/memory.h"
#include "proxy/loop/timer.h"
#include "proxy/loop/work.h"

enum {
    ITEMS_MAX = 4096,
    FILES_MAX = 256, /* each takes a descriptor */
    HEAP_SHARE = 4,  /* responses that nobody is reading take at most 1/4 of max_memory */
    USES_IN_DEMAND = 3,
    ALWAYS_IN_FILE = 4 << 20, /* a socket never takes this much at once, so it is held a while */
    SWEEP_MS = 1000,
    IDLE_MS = 8000,
    TENURE_MS = 1000, /* a file that was used within this time does not give way to a newcomer */
};

enum item_state {
    ITEM_COUNTED, /* it has been asked for, but there is no response */
    ITEM_MAKING,
    ITEM_ON_HEAP,
    ITEM_MOVING, /* on the heap, and being written to a file */
    ITEM_IN_FILE,
};

struct response_item {
    struct response_cache *cache;
    enum item_state state;
    struct cached_response response;
    size_t heap_size, file_size; /* its part of the cache's */
    unsigned uses;
    uint64_t used_ms, move_after_ms;

    struct response_job *job; /* owned; with ITEM_MAKING */
    TAILQ_HEAD(, response_waiter) waiters;
    _Atomic bool is_abandoned; /* all its waiters have left */
    bool was_skipped;
    struct blob *file; /* the result of a move */

    struct table_node node;
    TAILQ_ENTRY(response_item) link;
    char key[];
};

/* Bounds */

static void set_sizes(struct response_item *item, size_t heap_size, size_t file_size)
{
    struct response_cache *cache = item->cache;
    cache->heap_size += heap_size - item->heap_size;
    cache->file_size += file_size - item->file_size;
    cache->file_count = cache->file_count + (file_size > 0) - (item->file_size > 0);
    item->heap_size = heap_size;
    item->file_size = file_size;
}

static void drop(struct response_item *item)
{
    set_sizes(item, 0, 0);
    table_remove(&item->cache->by_key, &item->node);
    TAILQ_REMOVE(&item->cache->by_use, item, link);
    cached_response_free(&item->response);
    free(item);
}

/* Dropping a response that someone is reading would free nothing, and lead to a second copy. */
static bool is_busy(const struct response_item *item)
{
    return item->state == ITEM_MAKING || item->state == ITEM_MOVING ||
           (item->response.owner != NULL && item->response.owner->references > 1);
}

/* Drops the least recently used until the heap has room for `more` bytes, or none can go. */
static void trim_heap(struct response_cache *cache, size_t more)
{
    struct response_item *item, *next = TAILQ_FIRST(&cache->by_use);
    for (size_t freed = 0; (item = next) != NULL;) {
        next = TAILQ_NEXT(item, link);
        bool has_too_many = cache->by_key.count > ITEMS_MAX;
        /* Large blobs are freed in the pool, so the account does not show them as gone yet. */
        bool is_crowding = freed < more && !memory_has_room(more - freed);
        if (!has_too_many && !is_crowding && cache->heap_size <= memory_limit() / HEAP_SHARE)
            break;
        if (!is_busy(item) && (has_too_many || item->heap_size > 0)) {
            freed += item->heap_size;
            drop(item);
        }
    }
}

/* Drops files that have been idle for `idle_ms` until `more` bytes fit. Returns whether they do. */
static bool trim_files(struct response_cache *cache, size_t more, uint64_t idle_ms)
{
    struct store_usage usage = store_usage(cache->store);
    uint64_t room = usage.usable && usage.bytes < usage.max_size ? usage.max_size - usage.bytes : 0;
    struct response_item *item, *next = TAILQ_FIRST(&cache->by_use);
    while (cache->file_size + more > room || cache->file_count + (more > 0) > FILES_MAX) {
        if ((item = next) == NULL || more > room || loop_now_ms() - item->used_ms < idle_ms)
            return false;
        next = TAILQ_NEXT(item, link);
        if (item->state == ITEM_IN_FILE && !is_busy(item))
            drop(item);
    }
    return true;
}

static void on_sweep(void *context)
{
    struct response_cache *cache = context;
    struct response_item *item, *next = TAILQ_FIRST(&cache->by_use);
    while ((item = next) != NULL && loop_now_ms() - item->used_ms >= IDLE_MS) {
        next = TAILQ_NEXT(item, link);
        if (!is_busy(item))
            drop(item);
    }
    trim_heap(cache, memory_limit() / HEAP_SHARE); /* leaves room for other large work */
    if (cache->file_count > 0)
        trim_files(cache, 0, 0); /* the store may have grown */
    if (!TAILQ_EMPTY(&cache->by_use))
        timer_start(cache->timer, SWEEP_MS);
}

void response_cache_init(struct response_cache *cache, struct store *store, const char *dir)
{
    *cache = (struct response_cache){store, dir, .timer = timer_new(on_sweep, cache)};
    TAILQ_INIT(&cache->by_use);
}

void response_cache_free(struct response_cache *cache)
{
    for (struct response_item *item, *next = TAILQ_FIRST(&cache->by_use); (item = next) != NULL;) {
        next = TAILQ_NEXT(item, link);
        if (item->job != NULL)
            item->job->free(item->job);
        drop(item);
    }
    table_free(&cache->by_key);
    timer_free(cache->timer);
}

/* Moving to a file */

static void settle(struct response_item *item)
{
    const struct blob *owner = item->response.owner;
    bool in_file = owner->fd >= 0;
    item->state = in_file ? ITEM_IN_FILE : ITEM_ON_HEAP;
    set_sizes(item, in_file ? 0 : owner->bytes.n, in_file ? owner->bytes.n : 0);
}

static void write_file(void *context)
{
    struct response_item *item = context;
    item->file = blob_in_file(item->cache->dir, &item->response.owner->bytes, 1);
}

static void on_moved(void *context)
{
    struct response_item *item = context;
    if (item->file->fd >= 0) {
        cached_response_move(&item->response, item->file);
    } else {
        blob_unref(item->file);
        item->move_after_ms = UINT64_MAX;
    }
    settle(item);
}

static void move_if_worthwhile(struct response_item *item)
{
    size_t size = item->heap_size;
    if (item->state != ITEM_ON_HEAP || !work_is_large(size) ||
        (item->uses < USES_IN_DEMAND && size < ALWAYS_IN_FILE) ||
        loop_now_ms() < item->move_after_ms)
        return;
    item->move_after_ms = loop_now_ms() + TENURE_MS;
    if (!trim_files(item->cache, size, TENURE_MS))
        return;
    item->state = ITEM_MOVING;
    set_sizes(item, size, size);
    work_run(work_cost_of_copy(size), write_file, on_moved, item);
}

/* Finding */

static struct response_item *item_of(const struct response_cache *cache, struct span key)
{
    struct table_node *node = table_find(&cache->by_key, key);
    return node != NULL ? CONTAINER_OF(node, struct response_item, node) : NULL;
}

static void note_use(struct response_item *item)
{
    item->uses += item->uses < USES_IN_DEMAND;
    item->used_ms = loop_now_ms();
    TAILQ_REMOVE(&item->cache->by_use, item, link);
    TAILQ_INSERT_TAIL(&item->cache->by_use, item, link);
}

static struct response_item *find_or_add(struct response_cache *cache, struct span key)
{
    struct response_item *item = item_of(cache, key);
    if (item != NULL)
        return item;
    trim_heap(cache, 0);
    if (TAILQ_EMPTY(&cache->by_use))
        timer_start(cache->timer, SWEEP_MS);
    item = xcalloc(1, sizeof *item + key.n);
    item->cache = cache;
    TAILQ_INIT(&item->waiters);
    table_add(&cache->by_key, &item->node, (struct span){memcpy(item->key, key.p, key.n), key.n});
    TAILQ_INSERT_TAIL(&cache->by_use, item, link);
    return item;
}

const struct cached_response *response_cache_find(struct response_cache *cache, struct span key)
{
    struct response_item *item = item_of(cache, key);
    if (item == NULL || item->state == ITEM_COUNTED || item->state == ITEM_MAKING)
        return NULL;
    note_use(item);
    move_if_worthwhile(item);
    return &item->response;
}

bool response_cache_note_demand(struct response_cache *cache, struct span key)
{
    struct response_item *item = find_or_add(cache, key);
    note_use(item);
    return item->state == ITEM_COUNTED && item->uses >= USES_IN_DEMAND;
}

/* Making */

static void add_waiter(struct response_item *item, struct response_waiter *waiter)
{
    waiter->item = item;
    item->is_abandoned = false;
    TAILQ_INSERT_TAIL(&item->waiters, waiter, link);
}

bool response_cache_join(struct response_cache *cache, struct span key,
                         struct response_waiter *waiter)
{
    struct response_item *item = item_of(cache, key);
    if (item == NULL || item->state != ITEM_MAKING)
        return false;
    note_use(item);
    add_waiter(item, waiter);
    return true;
}

void response_cache_leave(struct response_waiter *waiter)
{
    struct response_item *item = waiter->item;
    TAILQ_REMOVE(&item->waiters, waiter, link);
    item->is_abandoned = TAILQ_EMPTY(&item->waiters);
    waiter->item = NULL;
}

/* What the job holds of max_memory until its response counts for itself. */
static size_t charge_of(const struct response_job *job)
{
    return job->dir != NULL ? 0 : job->size;
}

bool response_cache_add(struct response_cache *cache, struct span key, struct response_job *job,
                        struct response_waiter *waiter)
{
    const struct response_item *known = item_of(cache, key);
    bool wants_file =
        job->size >= ALWAYS_IN_FILE || (known != NULL && known->uses >= USES_IN_DEMAND);
    job->dir = job->can_make_file && wants_file && trim_files(cache, job->size, TENURE_MS)
                   ? cache->dir
                   : NULL;
    size_t held = cache->heap_size;
    trim_heap(cache, charge_of(job));
    size_t freed = held - cache->heap_size;
    if (charge_of(job) > freed && !memory_has_room(charge_of(job) - freed)) {
        job->free(job);
        return false;
    }
    struct response_item *item = job->item = find_or_add(cache, key);
    item->state = ITEM_MAKING;
    item->job = job;
    note_use(item);
    memory_charge(charge_of(job));
    set_sizes(item, 0, job->dir != NULL ? job->size : 0);
    if (waiter != NULL)
        add_waiter(item, waiter);
    return true;
}

static void make(void *context)
{
    struct response_item *item = context;
    item->was_skipped = item->is_abandoned;
    if (!item->was_skipped)
        item->job->make(item->job, &item->response);
}

/* A waiter's callback may end other waiters, or start calls that use the cache. */
static void notify_all(struct response_item *item)
{
    const struct cached_response *response = item->response.owner != NULL ? &item->response : NULL;
    for (struct response_waiter *waiter; (waiter = TAILQ_FIRST(&item->waiters)) != NULL;) {
        response_cache_leave(waiter);
        waiter->done(waiter, response);
    }
}

static void on_made(void *context)
{
    struct response_item *item = context;
    struct response_job *job = item->job;
    if (item->was_skipped && !item->is_abandoned) { /* someone has joined since */
        response_cache_run(job);
        return;
    }
    if (job->hold == NULL || item->response.owner == NULL || !job->hold(job, &item->response))
        response_cache_publish(job);
}

void response_cache_publish(struct response_job *job)
{
    struct response_item *item = job->item;
    memory_release(charge_of(job));
    bool is_kept = job->is_kept && item->response.owner != NULL;
    job->free(job);
    notify_all(item); /* still ITEM_MAKING: it cannot be dropped, and a newcomer joins the list */
    if (!is_kept) {
        drop(item);
        return;
    }
    item->job = NULL;
    item->used_ms = loop_now_ms();
    TAILQ_REMOVE(&item->cache->by_use, item, link);
    TAILQ_INSERT_TAIL(&item->cache->by_use, item, link);
    settle(item);
    move_if_worthwhile(item);
    trim_heap(item->cache, 0);
}

void response_cache_run(struct response_job *job)
{
    cached_response_free(&job->item->response);
    work_run(job->cost, make, on_made, job->item);
}
