#include "proxy/upstream/admission.h"

void admission_init(struct admission *admission, void (*start)(struct ticket *ticket))
{
    *admission = (struct admission){start};
    TAILQ_INIT(&admission->queue);
}

static void release(struct admission *admission, struct ticket *ticket)
{
    if (ticket->state == TICKET_QUEUED)
        TAILQ_REMOVE(&admission->queue, ticket, entry);
    admission->queued -= ticket->state == TICKET_QUEUED;
    admission->running -= ticket->state == TICKET_RUNNING;
    ticket->state = TICKET_NONE;
}

void admission_occupy(struct admission *admission, struct ticket *ticket)
{
    release(admission, ticket);
    ticket->state = TICKET_RUNNING;
    admission->running++;
}

static void start_queued(struct admission *admission)
{
    while (admission->queued > 0 && admission->running < admission->max_running) {
        struct ticket *ticket = TAILQ_FIRST(&admission->queue);
        admission_occupy(admission, ticket);
        admission->start(ticket);
    }
}

void admission_set_limits(struct admission *admission, uint64_t max_running, uint64_t max_queued)
{
    admission->max_running = max_running;
    admission->max_queued = max_queued;
    start_queued(admission);
}

bool admission_enter(struct admission *admission, struct ticket *ticket)
{
    if (admission->running >= admission->max_running && admission->queued >= admission->max_queued)
        return false;
    ticket->state = TICKET_QUEUED;
    TAILQ_INSERT_TAIL(&admission->queue, ticket, entry);
    admission->queued++;
    start_queued(admission);
    return true;
}

void admission_leave(struct admission *admission, struct ticket *ticket)
{
    release(admission, ticket);
    start_queued(admission);
}
