/*
 * The admission queue: which calls may run now, and which must wait. It does no I/O.
 * A ticket goes from TICKET_NONE, through TICKET_QUEUED if need be, to TICKET_RUNNING and back.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* Lives inside its call; {0} at first. */
struct ticket {
    enum { TICKET_NONE, TICKET_QUEUED, TICKET_RUNNING } state;
    TAILQ_ENTRY(ticket) entry;
};

struct admission {
    void (*start)(struct ticket *ticket); /* it has a slot now; any function below may call this */
    uint64_t max_running, max_queued, running, queued;
    TAILQ_HEAD(, ticket) queue;
};

void admission_init(struct admission *admission, void (*start)(struct ticket *ticket));
void admission_set_limits(struct admission *admission, uint64_t max_running, uint64_t max_queued);

/* Starts the ticket or queues it. False if the queue is full. */
bool admission_enter(struct admission *admission, struct ticket *ticket);

/* Gives a slot, even beyond the limit, to a call that the upstream is running already. */
void admission_occupy(struct admission *admission, struct ticket *ticket);

/* Gives up the ticket's slot or its place in the queue, if it has either. */
void admission_leave(struct admission *admission, struct ticket *ticket);
