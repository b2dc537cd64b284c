/*
 * A miss, as the fleet sees it: it ends in a shared answer, or in the right to ask the upstream.
 * While another proxy has that right, it waits. The holder renews its lease each second, and one
 * that is not renewed ends after three. No function here runs a callback.
 */
#pragma once

#include "proxy/fleet/shared_answer.h"

struct lease;

struct lease_request {
    struct key key;
    struct span tags;     /* an array of struct key; copied */
    uint64_t max_age_ms;  /* 0 takes no answer, and waits for nobody */
    uint64_t patience_ms; /* for each reply of the shared store */

    /* Returns whether it takes the answer, which ends the search. The frame is verified. */
    bool (*on_answer)(void *context, struct frame *frame);

    /* Ends the search without an answer: it has the lease, or the shared store cannot be used. */
    void (*on_turn)(void *context);
    void *context;
};

/* Only while the fleet is usable. */
struct lease *lease_seek(struct fleet *fleet, const struct lease_request *request);

/* Puts the answer under the lease's key, unless a later lease has put one, or a tag has been
 * invalidated since this one began. That ends the lease. Otherwise as shared_answer_put(). */
bool lease_put(struct lease *lease, const struct key *key, const struct entry *entry,
               void (*done)(void *context), void *context);

/* False only if the shared store has said that it holds no answer, of any age, for the key. */
bool lease_may_have_earlier(const struct lease *lease);

/* Lets those who wait ask the upstream themselves. An answer can still be put. */
void lease_release(struct lease *lease);

/* Releases it too. It may be called from a callback, and accepts NULL. */
void lease_free(struct lease *lease);
