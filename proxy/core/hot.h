/*
 * Checked copies of large records that are in demand, in files of their own. A hit on one needs no
 * checksum and no copy, since sendfile() hands its pages to the socket. LMDB's own file cannot be
 * used for that: it may reuse a page that a socket still holds.
 */
#pragma once

#include "proxy/core/record.h"

#define HOT_SLOTS 64

struct hot {
    struct hot_slot {
        uint64_t id, used_ms;
        unsigned sightings;
        struct record record; /* without an owner until it is kept */
    } slots[HOT_SLOTS];
    size_t size;
    const char *dir; /* borrowed */
    struct timer *timer;
};

void hot_init(struct hot *hot, const char *dir);
void hot_free(struct hot *hot);

/* The copy of this answer, or NULL; then `in_demand` says whether it is worth keeping. */
const struct record *hot_find(struct hot *hot, uint64_t id, bool *in_demand);

/* Copies a record that has all its parts. */
const struct record *hot_keep(struct hot *hot, const struct record *record);
