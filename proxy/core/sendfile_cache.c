#include "proxy/core/sendfile_cache.h"

#include "proxy/loop/timer.h"

enum {
    SIZE_MAX_BYTES = 128 << 20,
    SIGHTINGS_NEEDED = 3,
    IDLE_MS = 5000,
    TENURE_MS = 100, /* a copy that was used within this time does not give way to a newcomer */
};

static void drop(struct sendfile_cache *sendfile_cache, struct sendfile_cache_slot *slot)
{
    sendfile_cache->size -= blob_span(slot->response.owner).n;
    if (slot->response.owner != NULL && slot->response.owner->references > 1)
        blob_charge(slot->response.owner); /* for as long as clients still read it */
    cached_response_free(&slot->response);
    slot->id = 0;
    slot->sightings = 0;
}

static void on_sweep(void *context)
{
    struct sendfile_cache *sendfile_cache = context;
    for (struct sendfile_cache_slot *slot = sendfile_cache->slots;
         slot < sendfile_cache->slots + SENDFILE_SLOTS; slot++)
        if (loop_now_ms() - slot->used_ms >= IDLE_MS)
            drop(sendfile_cache, slot);
    if (sendfile_cache->size > 0)
        timer_start(sendfile_cache->timer, IDLE_MS);
}

void sendfile_cache_init(struct sendfile_cache *sendfile_cache, const char *dir)
{
    *sendfile_cache =
        (struct sendfile_cache){.dir = dir, .timer = timer_new(on_sweep, sendfile_cache)};
}

void sendfile_cache_free(struct sendfile_cache *sendfile_cache)
{
    for (struct sendfile_cache_slot *slot = sendfile_cache->slots;
         slot < sendfile_cache->slots + SENDFILE_SLOTS; slot++)
        drop(sendfile_cache, slot);
    timer_free(sendfile_cache->timer);
}

const struct cached_response *sendfile_cache_find(struct sendfile_cache *sendfile_cache,
                                                  uint64_t id, bool *in_demand)
{
    struct sendfile_cache_slot *slot = &sendfile_cache->slots[id % SENDFILE_SLOTS];
    *in_demand = false;
    if (slot->id != id) {
        if (slot->response.owner != NULL && loop_now_ms() - slot->used_ms < TENURE_MS)
            return NULL;
        drop(sendfile_cache, slot);
        slot->id = id;
    }
    slot->used_ms = loop_now_ms();
    if (slot->response.owner != NULL)
        return &slot->response;
    *in_demand = ++slot->sightings >= SIGHTINGS_NEEDED;
    return NULL;
}

static void make_room(struct sendfile_cache *sendfile_cache, size_t size)
{
    while (sendfile_cache->size > 0 && sendfile_cache->size + size > SIZE_MAX_BYTES) {
        struct sendfile_cache_slot *oldest = NULL;
        for (struct sendfile_cache_slot *slot = sendfile_cache->slots;
             slot < sendfile_cache->slots + SENDFILE_SLOTS; slot++)
            if (slot->response.owner != NULL && (oldest == NULL || slot->used_ms < oldest->used_ms))
                oldest = slot;
        if (oldest == NULL)
            return;
        drop(sendfile_cache, oldest);
    }
}

const struct cached_response *sendfile_cache_add(struct sendfile_cache *sendfile_cache,
                                                 const struct cached_response *response)
{
    struct sendfile_cache_slot *slot = &sendfile_cache->slots[response->id % SENDFILE_SLOTS];
    drop(sendfile_cache, slot);
    make_room(sendfile_cache, cached_response_size(response));
    if (sendfile_cache->size == 0)
        timer_start(sendfile_cache->timer, IDLE_MS);

    struct cached_response *copy = &slot->response;
    *copy = *response;
    cached_response_own(copy, blob_in_file(sendfile_cache->dir, response->parts, ENTRY_PARTS));
    cached_response_read(copy);
    slot->id = response->id;
    slot->used_ms = loop_now_ms();
    sendfile_cache->size += copy->owner->bytes.n;
    return copy;
}
