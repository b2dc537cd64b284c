/*
 * Where features attach to a call and a flight. A feature embeds a struct feature, and sets the
 * hooks that it needs under the present configuration. The others stay NULL, and a hook that no
 * feature has set costs one comparison. Features run in the order in which they were added.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FEATURES_MAX 16

struct barrier;
struct call;
struct entry;
struct flight;
struct freshness;
struct key;
struct settings;
struct write_intent;

enum hook_result {
    HOOK_GO_ON,
    HOOK_WAIT,
    HOOK_REFUSE, /* each hook says what follows */
};

struct feature {
    struct pipeline *pipeline;
    unsigned slot; /* its place in the order, and in a flight's `slots` */

    /* A tool call has its policy. After HOOK_WAIT, pipeline_wake() has this hook asked again. */
    enum hook_result (*admit)(struct feature *feature, struct call *call);
    /* It has the key of its arguments, to which the feature may add. */
    void (*key)(struct feature *feature, struct call *call);
    /* It is to one of the proxy's own tools. The feature sets `cursor_id`, or fails the call. */
    void (*built_in)(struct feature *feature, struct call *call);
    /* Its key has an entry. HOOK_REFUSE serves that as a stale answer, without the upstream. */
    enum hook_result (*found)(struct feature *feature, struct call *call,
                              const struct freshness *freshness);
    /* The store lacks its cursor's answer. After HOOK_WAIT, the store is read once more. */
    enum hook_result (*not_found)(struct feature *feature, struct call *call);
    /* The upstream has refused it because our tool list is outdated, so it starts again. */
    void (*outdated)(struct feature *feature, struct call *call);
    void (*done)(struct feature *feature, struct call *call);

    /* A flight is about to ask. After HOOK_WAIT the feature wakes the flight's wait, and may have
     * given it a response by then. */
    enum hook_result (*before_ask)(struct feature *feature, struct flight *flight);
    void (*timed_out)(struct feature *feature, struct flight *flight);
    void (*cancelled)(struct feature *feature, struct flight *flight); /* after it has asked */
    void (*after_reply)(struct feature *feature, struct flight *flight);
    /* It has its answer or failure, which no caller has seen. The feature may wait, as above, and
     * may call flight_refuse(). HOOK_REFUSE drops the answer, and asks the upstream again. */
    enum hook_result (*before_store)(struct feature *feature, struct flight *flight);
    void (*refused)(struct feature *feature, struct flight *flight); /* it may now store less */
    void (*store)(struct feature *feature, struct flight *flight, struct barrier *barrier);
    void (*flight_freed)(struct feature *feature, struct flight *flight);

    /* The result of a query is being stored for its cursors. */
    void (*store_result)(struct feature *feature, const struct entry *entry,
                         struct barrier *barrier);
    void (*invalidated)(struct feature *feature, const struct key *tag);
    /* These have replaced the intents of this proxy's running writes. */
    void (*intents)(struct feature *feature, const struct write_intent *intents, size_t count);
    /* The flight has got a 404, and the entry of its key is being removed. `had_success` tells
     * that there was one to remove, or that the caller had seen one. */
    void (*gone)(struct feature *feature, struct flight *flight, bool had_success,
                 struct barrier *barrier);
    /* The reply to a write waits for the invalidations so far. */
    void (*commit)(struct feature *feature, struct barrier *barrier);
    /* A watch of this proxy has polled. With a NULL `seen`, one of another proxy saw a change. */
    void (*observed)(struct feature *feature, const struct key *tag, const struct key *seen,
                     bool is_change);

    /* At the start and at each reload. The feature may set or clear its hooks. */
    void (*configure)(struct feature *feature, struct settings *settings);
    void (*stop)(struct feature *feature); /* ends its own calls and waits */
    void (*free)(struct feature *feature); /* what it holds, after the store has closed */
};

/* clang-format off */
#define EACH_HOOK_NAME(X)                                                                          \
    X(admit) X(key) X(built_in) X(found) X(not_found) X(outdated) X(done)                          \
    X(before_ask) X(timed_out) X(cancelled) X(after_reply) X(before_store) X(refused) X(store)     \
    X(intents) X(gone)                                                                             \
    X(flight_freed) X(store_result) X(invalidated) X(commit) X(observed) X(configure) X(stop)
/* clang-format on */

struct hooks {
    struct feature *features[FEATURES_MAX];
    unsigned count;

    /* For each hook, a bit for each feature that has set it. */
#define HOOK_USERS(name) uint16_t name;
    EACH_HOOK_NAME(HOOK_USERS)
#undef HOOK_USERS
};

static inline struct feature *hooks_next(const struct hooks *hooks, unsigned users, unsigned slot)
{
    users >>= slot;
    return users != 0 ? hooks->features[slot + (unsigned)__builtin_ctz(users)] : NULL;
}

/* for (EACH_FEATURE(f, hooks, done)) f->done(f, call); */
#define EACH_FEATURE(f, hooks, hook) EACH_FEATURE_FROM(f, hooks, hook, 0)
#define EACH_FEATURE_FROM(f, hooks, hook, first)                                                   \
    struct feature *f = hooks_next(hooks, (hooks)->hook, first);                                   \
    (f) != NULL;                                                                                   \
    (f) = hooks_next(hooks, (hooks)->hook, (f)->slot + 1)
