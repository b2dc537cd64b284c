/*
 * This process as a member of the fleet: it stays connected to the shared store, publishes its own
 * events in the fleet's log, and follows those of the others.
 *
 * Tag generations are random for each local store, so they never travel. The fleet numbers its
 * events instead. A shared answer carries the number of the last event before it was asked for, and
 * each proxy turns the events into invalidations of its own.
 *
 * Only fleet_stop() runs callbacks.
 */
#pragma once

#include <sys/queue.h>

#include "cache/store_types.h"
#include "proxy/fleet/fleet_event.h"
#include "proxy/fleet/fleet_link.h"

#define FLEET_ID_SIZE 17 /* 16 hexadecimal digits */

/* A place in the log. An epoch lasts as long as the shared store can have lost nothing. */
struct fleet_position {
    char epoch[FLEET_ID_SIZE];
    uint64_t seq;
};

/* Any of them may be NULL. */
struct fleet_hooks {
    /* `event` is NULL if some were missed or cannot be read, so that anything may be stale. */
    void (*on_event)(void *context, const struct fleet_event *event);
    void (*on_secret)(void *context, const struct key *secret); /* the fleet's, on joining */
    void (*on_change)(void *context); /* of `state`, `position` or `outbox_count` */
    void *context;
};

enum fleet_state {
    FLEET_STARTING, /* the first attempt to join is under way */
    FLEET_JOINED,   /* it has caught up, and published what the others had missed */
    FLEET_ALONE,
    FLEET_STOPPED,
};

struct fleet_counts {
    uint64_t hits, misses, waits, refused_frames, writes, failed_writes;
    uint64_t outages, resets, unconfirmed;
};

struct fleet {
    /* Others may read these, and add to the counts. */
    enum fleet_state state;
    struct shared_url url;
    char *problem;                  /* why it is alone, or NULL */
    bool is_full;                   /* the shared store refused the last answer */
    struct fleet_position position; /* of the last event that was read */
    uint64_t members;
    size_t outbox_count; /* of our events that the shared store has not taken yet */
    struct fleet_counts counts;

    /* For lease.c */
    TAILQ_HEAD(, lease) leases;
    void (*on_lease_ended)(struct fleet *fleet, struct span key);

    /* Private. */
    struct fleet_hooks hooks;
    struct key secret;
    char *state_key, member[FLEET_ID_SIZE];
    struct fleet_link *link; /* NULL between attempts */
    bool has_epoch;          /* the link has joined, so that events can be sent on it */
    bool is_syncing, needs_sync, needs_heartbeat;
    unsigned holds, silent_beats;
    uint64_t applied, published, retry_ms;
    struct buf intents;      /* ours, as fleet.lua takes them */
    struct buf foreign_tags; /* of the others' intents, as they were at `synced_ms` */
    uint64_t synced_ms;
    struct timer *timer;
    STAILQ_HEAD(, outgoing) outbox;
    STAILQ_HEAD(, confirmation) confirmations;
};

/* `url` has been checked by the configuration. `secret` becomes the fleet's, if that has none. */
struct fleet *fleet_new(const char *url, const char *name_space, const struct key *secret,
                        struct fleet_position position, const struct fleet_hooks *hooks);

/* Leaves the fleet, and ends all that waits for it. It can still be called, as if it were alone. */
void fleet_stop(struct fleet *fleet);
void fleet_free(struct fleet *fleet);

/* Sends the event before any later operation, or keeps it until the shared store is back. */
void fleet_publish(struct fleet *fleet, const struct fleet_event *event);

/* As store_set_intents() and store_has_intent(), for the whole fleet. The second leaves out our own
 * intents. It knows of another's at the latest when the events that followed it are applied. */
void fleet_set_intents(struct fleet *fleet, const struct write_intent *intents, size_t count);
bool fleet_has_intent(const struct fleet *fleet, const struct key *tags, size_t count);

/* Waits for at most a second until all connected proxies have applied our events so far. False if
 * it has not joined; else `done` runs once. */
bool fleet_confirm(struct fleet *fleet, void (*done)(void *context, bool is_confirmed),
                   void *context);

/* For an event that takes time to apply: none is reported as applied until each hold is released.
 */
void fleet_hold(struct fleet *fleet);
void fleet_release(struct fleet *fleet);

/* Whether answers can be read and written now. */
bool fleet_is_usable(const struct fleet *fleet);

/* Runs an operation of fleet.lua, while the fleet is usable. `done` is as for fleet_link_run(). */
#define FLEET_RUN(fleet, done, context, operation, ...)                                            \
    fleet_link_run(                                                                                \
        (fleet)->link,                                                                             \
        (const struct span[]){SPAN(operation), span_of((fleet)->position.epoch), __VA_ARGS__},     \
        2 + COUNT(((const struct span[]){__VA_ARGS__})), done, context)
