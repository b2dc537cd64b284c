/*
 * Write intents (see store.h): their stored form, and those of this process. All are stored as one
 * checksummed value, in which each process replaces its own and drops those that have run out.
 */
#pragma once

#include <pthread.h>

#include "base/buf.h"
#include "base/key.h"
#include "cache/db.h"
#include "cache/store_types.h"

/* Of this process. Only the owner's thread changes them, under the mutex. */
struct intents {
    pthread_mutex_t mutex;
    uint64_t process; /* random, once it has had any */
    struct buf rows;  /* owned */
};

void intents_set(struct intents *own, const struct write_intent *items, size_t count);
bool intents_exist(struct intents *own);

/* These two need fault_guard(). The first is for the owner's thread. */
int intents_find(const struct intents *own, struct txn txn, const struct key *tags, size_t count,
                 bool *is_found);
int intents_write(struct intents *own, struct txn txn);
