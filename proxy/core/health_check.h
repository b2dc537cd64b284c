/*
 * The upstream's health, as the watches with `health = on` find it. Some servers answer with empty
 * or partial data while their own backend is down, and only such a poll can tell. No I/O: watch.c
 * reports the polls, and flights wait here for the one that confirms their answer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct health_wait {
    void (*done)(struct health_wait *wait, bool is_healthy); /* runs once, unless cancelled */
    uint64_t number;
    TAILQ_ENTRY(health_wait) link;
};

struct health_check {
    bool is_active;       /* some watch is a health check, and has worked or is yet to be tried */
    bool is_failing;      /* the last poll of one of them failed */
    uint64_t failures;    /* polls that have failed */
    uint64_t last_number; /* of the newest wait */
    TAILQ_HEAD(, health_wait) waits;

    /* Starts a poll later in this turn of the loop or the next, unless one is under way. */
    void (*poll)(void *context);
    void *context;
    uint64_t nudged_ms;
};

/* Waits for a poll that begins from now on. The check must be active. */
void health_check_wait(struct health_check *check, struct health_wait *wait);
void health_check_cancel(struct health_check *check, struct health_wait *wait);

/* Asks for a poll, at most once a second, so that a recovery is soon noticed. */
void health_check_nudge(struct health_check *check);

/* Ends the waits up to that number. */
void health_check_report(struct health_check *check, uint64_t number, bool is_healthy);
