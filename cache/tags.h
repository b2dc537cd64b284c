/*
 * Tags (see store.h): their stored form, and the invalidations that this process has yet to write.
 *
 * An invalidation adds a random number to the tag's generation. So those of several processes
 * commute, a generation never recurs, and writing one does not change what its own process sees.
 *
 * All tags are stored as one checksummed value. If each were a row, damage could hide one, and the
 * entries that it had invalidated would come back.
 */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "base/key.h"
#include "cache/db.h"
#include "cache/entry.h"

/* A checked copy of the stored tags, as one transaction saw them. */
struct tags {
    size_t txn_id;    /* 0 when there is no store; only this process's invalidations then count */
    struct buf value; /* owned */
};

/* The owner's thread adds and removes items; the writer's only changes them, under the mutex. */
struct invalidations {
    pthread_mutex_t mutex;
    struct invalidation *items; /* owned; one for each tag */
    size_t count;
    uint64_t pruned; /* how many were pruned */
};

/* On the owner's thread. */

uint64_t tags_generation_gain(const struct tags *tags, struct invalidations *pending,
                              const struct key *name);
uint64_t tags_generation(const struct tags *tags, struct invalidations *pending,
                         const struct key *name);
bool tags_have(const struct tags *tags, const struct key *name);
bool tags_last_saw(const struct tags *tags, struct invalidations *pending, const struct key *name,
                   const struct key *seen);

/* `seen` is NULL, or is recorded as the value last observed for the tag. */
void invalidations_add(struct invalidations *pending, const struct key *name,
                       const struct key *seen);

/* Forgets what is written. No read may be under way. */
void invalidations_prune(struct invalidations *pending);

/* On any thread, under fault_guard(). */

int tags_create(struct txn txn);

/* Costs nothing if `tags` was already read in this transaction. */
int tags_read(struct txn txn, struct tags *tags);

/* Whether the stored tags have invalidated the entry. False if it does not name its tags. */
bool tags_invalidate(const struct tags *tags, const struct entry *entry);

/* On the writer's thread. */

bool invalidations_are_pending(struct invalidations *pending);

/* Applies them to the stored tags. invalidations_settle() must follow, even after a failure. */
int invalidations_write(struct invalidations *pending, struct txn txn);

/* `txn_id` is that of the transaction if it was committed, and else 0. */
void invalidations_settle(struct invalidations *pending, size_t txn_id);
