/*
 * The admission queue: which calls may run now, and which wait. It does no I/O, and is given the
 * time. It refuses a call only when the queue is full or the call's time is up.
 *
 * Clients take turns, and the last slots are kept for tools that hold few. A server or a tool whose
 * calls stand in line inside the upstream gets a window, so that they wait here, where a caller
 * that leaves costs nothing. Once calls have waited long, the newest goes first (adaptive LIFO).
 *
 * Any function that takes the time may run the hooks, for any entry. Hooks may not call them.
 */
#pragma once

#include <sys/queue.h>

#include "base/table.h"

/* Lives inside its call. The owner sets the first three fields, and zeroes the rest. */
struct queue_entry {
    uint64_t client;
    uint64_t deadline_ms; /* 0 if it has none */
    uint64_t *slots;      /* counts the running calls that share `max_running` with this one */

    enum {
        ENTRY_OUTSIDE,
        ENTRY_QUEUED,
        ENTRY_RUNNING, /* it has a slot */
        ENTRY_OVERDUE, /* nobody waits for it, but the upstream may still be at work on it */
    } state;
    bool is_given_up;
    uint64_t sent_ms; /* the owner moves it on if the call had to wait for its connection */

    uint64_t entered_ms, turn;
    struct flow_place {
        struct flow *flow;      /* while it is queued or running */
        uint64_t number, ahead; /* in which order it started there, and how many were running */
    } places[2];                /* among the calls of its tool, and of its server */
    TAILQ_ENTRY(queue_entry) link;
};

/* After the last two, the entry is ENTRY_OUTSIDE. */
struct admission_hooks {
    void (*start)(struct queue_entry *entry);
    void (*refuse)(struct queue_entry *entry, bool is_full); /* or else its time is up */
    void (*drop)(struct queue_entry *entry); /* the oldest of too many that are overdue */
};

struct admission {
    const struct admission_hooks *hooks;
    uint64_t max_running, max_queued, max_overdue; /* the owner may change them at any time */
    uint64_t running, queued, overdue;

    uint64_t turn;
    struct table flows;
    TAILQ_HEAD(queue_entries, queue_entry) queue, overdue_entries;
};

/* While entries are queued, the owner calls admission_review() this often. */
enum { ADMISSION_REVIEW_MS = 10 };

void admission_init(struct admission *admission, const struct admission_hooks *hooks);
void admission_free(struct admission *admission); /* once every entry has left */

/* Starts, queues or refuses the entry. `server` is any number that tells one from another. */
void admission_enter(struct admission *admission, struct queue_entry *entry, uint64_t server,
                     struct span tool, uint64_t now_ms);

/* Starts and refuses queued entries. */
void admission_review(struct admission *admission, uint64_t now_ms);

/* Gives a slot, even beyond the limit, to a call that the upstream is running already. */
void admission_occupy(struct admission *admission, struct queue_entry *entry);

/* These two only take note: the upstream has answered the call, or its caller has given up. */
void admission_answered(struct queue_entry *entry, uint64_t now_ms);
void admission_given_up(struct queue_entry *entry, uint64_t now_ms);

/* Gives up the slot of a call that has been sent. */
void admission_overdue(struct admission *admission, struct queue_entry *entry, uint64_t now_ms);

/* Returns the entry to ENTRY_OUTSIDE. Runs the hooks only if it had a slot. */
void admission_leave(struct admission *admission, struct queue_entry *entry, uint64_t now_ms);
