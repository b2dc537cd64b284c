#include "proxy/core/hot.h"

#include "proxy/loop/timer.h"

enum {
    SIZE_MAX_BYTES = 128 << 20,
    SIGHTINGS_NEEDED = 3,
    IDLE_MS = 5000,
    TENURE_MS = 100, /* a copy that was used within this time does not give way to a newcomer */
};

static void drop(struct hot *hot, struct hot_slot *slot)
{
    hot->size -= blob_span(slot->record.owner).n;
    record_free(&slot->record);
    slot->id = 0;
    slot->sightings = 0;
}

static void on_sweep(void *context)
{
    struct hot *hot = context;
    for (struct hot_slot *slot = hot->slots; slot < hot->slots + HOT_SLOTS; slot++)
        if (loop_now_ms() - slot->used_ms >= IDLE_MS)
            drop(hot, slot);
    if (hot->size > 0)
        timer_start(hot->timer, IDLE_MS);
}

void hot_init(struct hot *hot, const char *dir)
{
    *hot = (struct hot){.dir = dir, .timer = timer_new(on_sweep, hot)};
}

void hot_free(struct hot *hot)
{
    for (struct hot_slot *slot = hot->slots; slot < hot->slots + HOT_SLOTS; slot++)
        drop(hot, slot);
    timer_free(hot->timer);
}

const struct record *hot_find(struct hot *hot, uint64_t id, bool *in_demand)
{
    struct hot_slot *slot = &hot->slots[id % HOT_SLOTS];
    *in_demand = false;
    if (slot->id != id) {
        if (slot->record.owner != NULL && loop_now_ms() - slot->used_ms < TENURE_MS)
            return NULL;
        drop(hot, slot);
        slot->id = id;
    }
    slot->used_ms = loop_now_ms();
    if (slot->record.owner != NULL)
        return &slot->record;
    *in_demand = ++slot->sightings >= SIGHTINGS_NEEDED;
    return NULL;
}

static void make_room(struct hot *hot, size_t size)
{
    while (hot->size > 0 && hot->size + size > SIZE_MAX_BYTES) {
        struct hot_slot *oldest = NULL;
        for (struct hot_slot *slot = hot->slots; slot < hot->slots + HOT_SLOTS; slot++)
            if (slot->record.owner != NULL && (oldest == NULL || slot->used_ms < oldest->used_ms))
                oldest = slot;
        if (oldest == NULL)
            return;
        drop(hot, oldest);
    }
}

const struct record *hot_keep(struct hot *hot, const struct record *record)
{
    struct hot_slot *slot = &hot->slots[record->id % HOT_SLOTS];
    drop(hot, slot);
    make_room(hot, record_size(record));
    if (hot->size == 0)
        timer_start(hot->timer, IDLE_MS);

    struct record *copy = &slot->record;
    copy->owner = blob_in_file(hot->dir, record->parts, ENTRY_PARTS);
    struct span rest = copy->owner->bytes;
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        copy->parts[i] = (struct span){rest.p, record->parts[i].n};
        rest = span_after(rest, record->parts[i].n);
    }
    record_read(copy);
    slot->id = record->id;
    slot->used_ms = loop_now_ms();
    hot->size += copy->owner->bytes.n;
    return copy;
}
