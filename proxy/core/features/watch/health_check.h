/*
 * The upstream's health, as the watches with `health = on` find it. Some servers answer with empty
 * or partial data while their own backend is down, and only such a poll can tell. No I/O: watch.c
 * reports the polls, and flights wait here for the one that confirms their answer.
 */
#pragma once

#include "proxy/core/pipeline.h"

struct health_check {
    struct feature feature;

    /* The watches set these. */
    bool is_active;    /* some watch is a health check, and has worked or is yet to be tried */
    uint64_t failures; /* polls that have failed */
    /* Starts a poll later in this turn of the loop or the next, unless one is under way. */
    void (*poll)(void *context);
    void *context;

    uint64_t last_number; /* of the newest wait */
    struct waits waits;   /* of flights, the oldest first */
    struct timer *timer;  /* for the oldest */
    uint64_t nudged_ms;
};

struct health_check *health_check_add(struct pipeline *pipeline, void (*poll)(void *context),
                                      void *context);

/* Ends the waits up to that number. */
void health_check_report(struct health_check *check, uint64_t number, bool is_healthy);
