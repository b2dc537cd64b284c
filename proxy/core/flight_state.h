/* A flight's state and its waiters, for flight.c and flight_reply.c. */
#pragma once

#include "proxy/core/cache_write.h"
#include "proxy/core/health_check.h"
#include "proxy/core/lookup.h"
#include "proxy/core/running_writes.h"
#include "proxy/core/verdict.h"

struct flights {
    struct cache *cache;
    const struct registry *registry;
    struct upstream *upstream;

    /* Takes over a tool call that the upstream refused because our list is outdated. */
    void (*retry_with_new_list)(struct call *call);

    /* Indexed by cache key and generations, so that a call made after an invalidation starts a
     * new flight. */
    struct table joinable;
    size_t tool_lists; /* the flights that ask for tools/list */
    struct health_check health;
    struct running_writes running_writes;
};

enum flight_state {
    FLIGHT_ASKING,     /* the upstream has the call, or the shared store is asked first */
    FLIGHT_OVERDUE,    /* it still has, but those who asked have timed out or left */
    FLIGHT_BUILDING,   /* the reply is being normalized */
    FLIGHT_CONFIRMING, /* a poll of the health check has to confirm the answer */
    FLIGHT_STORING,    /* the entry is being written; callers that need no cursor have the answer */
};

/* What calls must have in common to share a flight. */
struct flight_key {
    struct key key;
    struct generations generations;
    const struct upstream_session *session; /* if the answer may depend on it; else NULL */
};

/* The request of a refresh that no call waits for, while the shared store is asked. */
struct refresh {
    struct call call;
    struct buf bytes; /* that its spans point into */
};

struct flight {
    struct flights *flights;
    struct policy *policy;
    enum flight_state state;
    unsigned writes_left; /* with FLIGHT_STORING: to the local store and the shared one */
    struct flight_key key;
    struct table_node node;
    bool is_joinable, is_ours, has_identity, has_failed, is_tool_list;
    bool is_stored;       /* in the local store */
    bool may_take_shared; /* it may yet end in an answer that the shared store has */

    struct calls waiters;
    size_t waiter_count;
    struct call *leader; /* the waiter whose request was sent, until it leaves */

    /* Gives a waiter a flight of its own, when it turns out that this one cannot be shared. */
    void (*ask_alone)(struct flights *flights, struct call *call);

    /* See shared_fetch.h. */
    void (*ask)(struct flight *f, const struct call *call);
    struct refresh *refresh; /* owned, or NULL */

    struct upstream_call *upstream; /* NULL unless the upstream has the call */
    struct timer *timer;
    uint64_t started_ms;
    uint64_t deadline_ms; /* when it becomes overdue; once it is, when it is cancelled */
    uint64_t timer_ms;    /* the earliest deadline, its own or a waiter's */
    bool is_timing_out;   /* waiters are being told, so one that leaves must not free the flight */

    /* These two are as they were when the upstream was asked. */
    uint64_t health_failures, roots_changes;
    bool may_have_roots; /* the leader's answer may depend on roots */
    struct health_wait health_wait;
    struct verdict verdict;

    struct cache_write write;
    struct key cursor_key;
    struct view_request view;
    struct upstream_reply reply; /* its owner is a reference, if it is to be passed on as it came */
    bool is_unfinished;          /* the result asks for input, or is a task */
    bool is_dropped;             /* max_memory left no room to build the response */
    struct cached_response response;
};

void flight_free(struct flight *f);

/* From now on no call can join it. */
void flight_unpublish(struct flight *f);

void flight_add_waiter(struct flight *f, struct call *call);

/* Returns `call`, which may be NULL. */
struct call *flight_remove_waiter(struct flight *f, struct call *call);

static inline struct call *flight_next_waiter(struct flight *f)
{
    return flight_remove_waiter(f, TAILQ_FIRST(&f->waiters));
}

/* The answer will depend on who asked, so it is not stored, and the others ask for themselves. */
void flight_make_private(struct flight *f);

/* Invalidates what a call to this endpoint may change. */
void flight_invalidate(const struct flight *f);

/* After that, holds back the call's answer until the invalidation is committed. */
void flight_await_invalidation(const struct flight *f, struct call *call);

/* If the reply starts a task that writes, takes note; if it says that one has ended, invalidates.
 */
void flight_follow_task(struct flight *f, const struct upstream_reply *reply);

/* If the call reads a resource, has the upstream report changes to it, since it is cached. */
void flights_subscribe(struct flights *flights, const struct call *call);
