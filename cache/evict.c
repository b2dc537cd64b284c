#include "cache/evict.h"

#include <sys/param.h>

#include "cache/clock.h"

enum {
    BATCH = 16, /* LMDB keeps the memory of its largest transaction's single pages for good */
    SAMPLE = 4 * BATCH,
    /* Once a batch has to evict, it frees up to this part of the limit more than is needed, so that
     * a full store does not spend a sample and a transaction on each write. */
    SLACK_PARTS = 256,
    /* A slot holds some bits of the id above the time of the last use. */
    TIME_BITS = 40,
    /* A frame's idle time is multiplied by these if it was never read, or was replaced. */
    UNUSED_WEIGHT = 4,
    SUPERSEDED_WEIGHT = 64,
    LONG_LIVED_MS = 24 * 3600 * 1000,
};

#define TIME_MASK ((UINT64_C(1) << TIME_BITS) - 1)

static _Atomic uint64_t *slot_of(struct evictor *evictor, uint64_t id)
{
    return &evictor->uses[id * 0x9e3779b97f4a7c15 >> (64 - USE_SLOT_BITS)];
}

static uint64_t use_now(uint64_t id)
{
    return id << TIME_BITS | (clock_ms(CLOCK_MONOTONIC_COARSE) & TIME_MASK);
}

void evict_note_use(struct evictor *evictor, uint64_t id)
{
    atomic_store_explicit(slot_of(evictor, id), use_now(id), memory_order_relaxed);
}

/* The frame with the highest score is evicted first. */
static uint64_t eviction_score(struct evictor *evictor, const struct frame *frame,
                               struct moment now)
{
    /* The list of tools is seldom read, but a start without the upstream depends on it. Cached
     * resources are internal too, but short-lived, and must not crowd out the answers. */
    if (frame_is_internal(frame) && frame->entry.serve_ms >= LONG_LIVED_MS)
        return 0;
    uint64_t id = frame->entry.id;
    uint64_t use = atomic_load_explicit(slot_of(evictor, id), memory_order_relaxed);
    uint64_t since_use = use_now(id) - use; /* fits TIME_MASK only if the slot has this id */
    bool used = since_use <= TIME_MASK;
    uint64_t idle = used ? since_use : MIN(moment_age_ms(frame->entry.stored, now), TIME_MASK);
    if (frame->role == FRAME_SUPERSEDED)
        return (idle + 1) * SUPERSEDED_WEIGHT;
    return (idle + 1) * (used ? 1 : UNUSED_WEIGHT);
}

struct candidate {
    uint64_t id, score;
};

/* Frames in the order in which they are to be evicted. */
struct sample {
    struct candidate candidates[SAMPLE];
    size_t count, taken;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    return (a->score < b->score) - (a->score > b->score);
}

/* Ids are random, so the next few after the hand are a fair sample. */
static int take_sample(struct evictor *evictor, struct txn txn, struct moment now,
                       struct sample *sample)
{
    for (sample->count = sample->taken = 0; sample->count < SAMPLE; sample->count++) {
        struct frame frame;
        int rc = tables_next(txn, evictor->hand, &frame);
        if (rc == MDB_NOTFOUND)
            rc = tables_next(txn, 0, &frame);
        if (rc != 0)
            return rc;
        if (sample->count > 0 && frame.entry.id == sample->candidates[0].id)
            break;
        evictor->hand = frame.entry.id;
        sample->candidates[sample->count] =
            (struct candidate){frame.entry.id, eviction_score(evictor, &frame, now)};
    }
    qsort(sample->candidates, sample->count, sizeof *sample->candidates, compare_candidates);
    return 0;
}

/* In a large store, each frame of a sample misses the processor's caches several times. So one
 * sample yields a whole batch of victims. */
static int find_least_useful(struct evictor *evictor, struct txn txn, struct moment now,
                             struct sample *sample, struct frame *victim)
{
    int rc = sample->taken < sample->count ? 0 : take_sample(evictor, txn, now, sample);
    return rc != 0 ? rc : tables_get_id(txn, sample->candidates[sample->taken++].id, victim);
}

int evict_batch(struct evictor *evictor, struct txn txn, uint64_t limit, bool sweep,
                struct eviction_counts *counts)
{
    struct moment now = moment_now();
    struct sample sample = {0};
    unsigned batch = evictor->disk_is_full ? 1 : BATCH;
    for (*counts = (struct eviction_counts){0}; counts->removed < batch; counts->removed++) {
        uint64_t used, expiry_ms;
        struct frame victim;
        int rc = db_used(txn, &used);
        bool has_room = used <= limit - (counts->for_room > 0 ? limit / SLACK_PARTS : 0);
        if (rc != 0 || (has_room && !sweep))
            return rc;
        rc = tables_first_expiry(txn, &victim, &expiry_ms);
        bool for_room = rc == 0 && (!sweep || frame_is_kept(&victim, now));
        if (for_room && has_room)
            return 0;
        if (for_room && expiry_ms > now.wall_ms)
            rc = find_least_useful(evictor, txn, now, &sample, &victim);
        if (rc == 0)
            rc = tables_remove(txn, &victim);
        if (rc != 0)
            return rc == MDB_NOTFOUND ? 0 : rc;
        counts->for_room += for_room;
    }
    return 0;
}
