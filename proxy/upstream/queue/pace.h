/*
 * Learns how fast an upstream answers, and decides whether a call can be answered in time. It does
 * no I/O, and is given the time, in milliseconds.
 *
 * An upstream is taken to run calls side by side until it shows a backlog: a tool's latency grows
 * with the number of calls ahead, and the answers keep their order. From then on each call is
 * expected to wait for all those before it, unless its tool is seen to overtake them.
 */
#pragma once

#include <sys/queue.h>

#include "base/table.h"

/* One call. It lives inside its owner, who sets the first three fields and zeroes the rest. */
struct paced_call {
    struct pace *pace;
    struct tool_pace *tool; /* from pace_tool() */
    uint64_t deadline_ms;   /* 0 if it has none */
    uint64_t entered_ms;
    uint64_t sent_ms; /* the owner moves it on if the call had to wait for its connection */

    enum { PACED_OUTSIDE, PACED_AWAITED, PACED_OVERDUE } state;
    uint64_t number, departures, ahead; /* the pace's counters, as it was sent */
    TAILQ_ENTRY(paced_call) entry;
};

/* All private, but that others may read `awaited`. */
struct pace {
    struct table by_name;
    SLIST_HEAD(, tool_pace) tools;
    TAILQ_HEAD(, paced_call) sent;
    uint64_t outstanding, awaited, last_number, departures;

    unsigned evidence;         /* of a backlog */
    bool is_confirmed;         /* under a real load, or by a timeout */
    uint64_t children;         /* as given to pace_new() */
    uint64_t width;            /* how many calls it has been seen to run side by side */
    double cost_ms;            /* the mean over all tools, for those that have not answered yet */
    uint64_t answered;         /* the highest number of a call that was answered in its turn */
    uint64_t answer_ms;        /* when the latest such answer came */
    uint64_t suspect_until_ms; /* a backlog has shown once, and may be confirmed by then */
    bool has_overtaken;        /* any call, ever */
    bool has_reordered;        /* an answer came out of order, which in a pool shows nothing */

    /* What lies ahead of the next call in the current review of the queue. */
    struct {
        uint64_t review, calls;
        double sent_ms, queued_ms, latency_ms;
    } ahead;
};

enum pace_verdict { PACE_SEND, PACE_WAIT, PACE_TOO_LATE, PACE_HANGS };

/* One pass over the queue, from its head. */
struct pace_review {
    uint64_t number; /* differs from that of the pass before */
    uint64_t now_ms, slots;
    bool has_free_slot;
    uint64_t excess_ms; /* with PACE_TOO_LATE: by how much the call would miss its deadline */
};

/* `children` is the size of a pool, and otherwise 1. */
struct pace *pace_new(uint64_t children);
void pace_free(struct pace *pace); /* accepts NULL */

/* The record of a tool or a method. Beyond a bound, names share one. */
struct tool_pace *pace_tool(struct pace *pace, struct span name);

/* After PACE_SEND the call counts as sent, until pace_leave(). */
enum pace_verdict pace_decide(struct paced_call *call, struct pace_review *review);

/* Nobody waits for it any more, but the upstream may still be at work on it. */
void pace_overdue(struct paced_call *call, uint64_t now_ms);

/* Does nothing unless the call counts as sent. Only an answer teaches anything. */
void pace_leave(struct paced_call *call, bool is_answered, uint64_t now_ms);
