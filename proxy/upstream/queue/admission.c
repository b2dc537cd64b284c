#include "proxy/upstream/queue/admission.h"

void admission_init(struct admission *admission, const struct admission_hooks *hooks)
{
    *admission = (struct admission){hooks};
    TAILQ_INIT(&admission->queue);
    TAILQ_INIT(&admission->overdue_tickets);
}

static void release(struct admission *admission, struct ticket *ticket)
{
    if (ticket->state == TICKET_QUEUED)
        TAILQ_REMOVE(&admission->queue, ticket, entry);
    else if (ticket->state == TICKET_OVERDUE)
        TAILQ_REMOVE(&admission->overdue_tickets, ticket, entry);
    admission->queued -= ticket->state == TICKET_QUEUED;
    admission->running -= ticket->state == TICKET_RUNNING;
    admission->overdue -= ticket->state == TICKET_OVERDUE;
    ticket->state = TICKET_NONE;
}

void admission_occupy(struct admission *admission, struct ticket *ticket)
{
    release(admission, ticket);
    ticket->state = TICKET_RUNNING;
    admission->running++;
}

static void refuse(struct admission *admission, struct ticket *ticket, enum refusal why,
                   uint64_t retry_after_ms)
{
    release(admission, ticket);
    admission->hooks->refuse(ticket, why, retry_after_ms);
}

void admission_review(struct admission *admission, uint64_t now_ms)
{
    struct pace_review review = {++admission->reviews, now_ms, admission->max_running};
    for (struct ticket *ticket = TAILQ_FIRST(&admission->queue), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, entry);
        uint64_t running =
            admission->is_per_pace ? ticket->timing.pace->awaited : admission->running;
        review.has_free_slot = running < admission->max_running;
        review.excess_ms = 0;
        switch (pace_decide(&ticket->timing, &review)) {
        case PACE_SEND:
            admission->turn = ticket->turn;
            admission_occupy(admission, ticket);
            admission->hooks->start(ticket);
            break;
        case PACE_TOO_LATE:
            refuse(admission, ticket, REFUSED_TOO_LATE, review.excess_ms);
            break;
        case PACE_HANGS:
            refuse(admission, ticket, REFUSED_HANGS, 0);
            break;
        case PACE_WAIT:
            break;
        }
    }
}

/* Fair queuing: a ticket's turn follows that of its client's last one, or else the current turn. */
static void enqueue(struct admission *admission, struct ticket *ticket)
{
    struct ticket *other;
    TAILQ_FOREACH_REVERSE(other, &admission->queue, tickets, entry)
    if (other->client == ticket->client)
        break;
    ticket->turn = (other != NULL ? other->turn : admission->turn) + 1;
    TAILQ_FOREACH_REVERSE(other, &admission->queue, tickets, entry)
    if (other->turn <= ticket->turn)
        break;
    if (other != NULL)
        TAILQ_INSERT_AFTER(&admission->queue, other, ticket, entry);
    else
        TAILQ_INSERT_HEAD(&admission->queue, ticket, entry);
    ticket->state = TICKET_QUEUED;
    admission->queued++;
}

void admission_enter(struct admission *admission, struct ticket *ticket, uint64_t now_ms)
{
    ticket->timing.entered_ms = now_ms;
    enqueue(admission, ticket);
    admission_review(admission, now_ms);
    /* A pause that leaves slots free must not cost a call its place. */
    if (admission->queued > admission->max_queued &&
        admission->queued + admission->running > admission->max_queued + admission->max_running)
        refuse(admission, TAILQ_LAST(&admission->queue, tickets), REFUSED_QUEUE_FULL, 0);
}

void admission_overdue(struct admission *admission, struct ticket *ticket, uint64_t now_ms)
{
    if (ticket->state == TICKET_OVERDUE)
        return;
    pace_overdue(&ticket->timing, now_ms);
    release(admission, ticket);
    if (admission->overdue >= admission->max_overdue && admission->overdue > 0) {
        struct ticket *oldest = TAILQ_FIRST(&admission->overdue_tickets);
        pace_leave(&oldest->timing, false, now_ms);
        release(admission, oldest);
        admission->hooks->drop(oldest);
    }
    ticket->state = TICKET_OVERDUE;
    TAILQ_INSERT_TAIL(&admission->overdue_tickets, ticket, entry);
    admission->overdue++;
    admission_review(admission, now_ms);
}

void admission_leave(struct admission *admission, struct ticket *ticket, uint64_t now_ms)
{
    bool had_slot = ticket->state == TICKET_RUNNING;
    pace_leave(&ticket->timing, false, now_ms);
    release(admission, ticket);
    if (had_slot)
        admission_review(admission, now_ms);
}
