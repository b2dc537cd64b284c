/*
 * A watch polls an endpoint, and invalidates a tag when the data changes. With `health = on`, its
 * polls are also the upstream's health check (health_check.h).
 */
#pragma once

#include "proxy/core/pipeline.h"

struct watch {
    const struct watch_config *config;
    bool has_polled, is_failing;
    bool has_worked; /* some poll has succeeded, in this run or an earlier one on this store */
    char *error;     /* of the last poll, or NULL */
    uint64_t polled_at_ms, changed_at_ms; /* by the wall clock; 0 if it has not happened */

    /* Private. */
    struct watches *watches;
    struct key tag;
    struct timer *timer;
    struct call call;
    bool is_polling;
    uint64_t started_ms;
    uint64_t covers, confirmed; /* the newest health wait before this poll, and before a good one */
};

struct watches {
    struct pipeline *pipeline;
    struct settings *settings; /* a reference, for the watches' strings */
    struct watch *items;
    size_t count;

    /* Entries may predate a change that came while we were stopped, so the pipeline holds calls
     * back until each watch has been polled once, or this timer expires. */
    struct timer *first_poll_timer;

    /* May be NULL. Runs after each poll. */
    void (*on_polled)(void *context);
    void *context;
};

void watches_start(struct watches *watches, struct pipeline *pipeline, struct settings *settings);
void watches_stop(struct watches *watches);

/* Polls the watches that have this tag without delay, unless they are at it. */
void watches_poll(struct watches *watches, const struct key *tag);

/* Whether each watch has ended its first poll. */
bool watches_have_polled(const struct watches *watches);
