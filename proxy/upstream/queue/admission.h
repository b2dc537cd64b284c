/*
 * The admission queue: which calls may run now, which wait, and which are refused. It does no I/O,
 * and is given the time. Clients take turns; the calls of one client keep their order,
 * unless the upstream itself lets one overtake the others (see pace.h).
 *
 * Any function that takes the time may run the hooks, for any ticket. Hooks may not call them.
 */
#pragma once

#include "proxy/upstream/queue/pace.h"

/* Lives inside its call; {0} at first. */
struct ticket {
    enum {
        TICKET_NONE,
        TICKET_QUEUED,
        TICKET_RUNNING, /* it has a slot */
        TICKET_OVERDUE, /* nobody waits for it, but the upstream may still be at work on it */
    } state;
    uint64_t client; /* set by the owner, as is the start of `timing` */
    struct paced_call timing;
    uint64_t turn;
    TAILQ_ENTRY(ticket) entry;
};

enum refusal { REFUSED_QUEUE_FULL, REFUSED_TOO_LATE, REFUSED_HANGS };

/* After the last two, the ticket is TICKET_NONE. */
struct admission_hooks {
    void (*start)(struct ticket *ticket);
    void (*refuse)(struct ticket *ticket, enum refusal why, uint64_t retry_after_ms);
    void (*drop)(struct ticket *ticket); /* the oldest of too many that are overdue */
};

struct admission {
    const struct admission_hooks *hooks;
    uint64_t max_running, max_queued, max_overdue; /* the owner may change them at any time */
    bool is_per_pace; /* each pace has `max_running` slots of its own */
    uint64_t running, queued, overdue;

    uint64_t turn, reviews;
    TAILQ_HEAD(tickets, ticket) queue, overdue_tickets;
};

void admission_init(struct admission *admission, const struct admission_hooks *hooks);

/* Starts, queues or refuses the ticket. */
void admission_enter(struct admission *admission, struct ticket *ticket, uint64_t now_ms);

/* Starts and refuses queued tickets. While there are any, the owner calls it every few ms. */
void admission_review(struct admission *admission, uint64_t now_ms);

/* Gives a slot, even beyond the limit, to a call that the upstream is running already. */
void admission_occupy(struct admission *admission, struct ticket *ticket);

/* Gives up the slot of a call that has been sent. */
void admission_overdue(struct admission *admission, struct ticket *ticket, uint64_t now_ms);

/* Returns the ticket to TICKET_NONE. Runs the hooks only if it had a slot. */
void admission_leave(struct admission *admission, struct ticket *ticket, uint64_t now_ms);
