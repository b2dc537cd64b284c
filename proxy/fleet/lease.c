#include "proxy/fleet/lease.h"

#include <assert.h>
#include <sodium.h>
#include <sys/param.h>

#include "proxy/loop/timer.h"

enum { RENEW_MS = 1000, RECHECK_MS = 1000, REJECTIONS_MAX = 2 };

enum lease_state {
    LEASE_ASKING,  /* the shared store */
    LEASE_WAITING, /* for another proxy */
    LEASE_HELD,
    LEASE_OVER,
};

struct lease {
    struct fleet *fleet;
    struct lease_request request;
    struct buf tags;
    struct fencing_token token;
    enum lease_state state;
    unsigned references; /* the owner's, and one for a reply that is awaited */
    struct timer *timer;
    bool was_notified; /* while it was asking, so the reply may be outdated */
    bool has_waited, has_earlier;
    unsigned rejections;
    char rejected_id[24];
    TAILQ_ENTRY(lease) link; /* while it is asking or waiting */
};

static bool is_seeking(const struct lease *lease)
{
    return lease->state == LEASE_ASKING || lease->state == LEASE_WAITING;
}

static void enter(struct lease *lease, enum lease_state state, uint64_t timer_ms)
{
    bool was_seeking = is_seeking(lease);
    lease->state = state;
    if (was_seeking && !is_seeking(lease))
        TAILQ_REMOVE(&lease->fleet->leases, lease, link);
    if (state != LEASE_OVER)
        timer_start(lease->timer, timer_ms);
    else
        timer_stop(lease->timer);
}

static void unref(struct lease *lease)
{
    if (--lease->references > 0)
        return;
    timer_free(lease->timer);
    buf_free(&lease->tags);
    free(lease);
}

static void give_turn(struct lease *lease, enum lease_state state)
{
    lease->fleet->counts.misses++;
    enter(lease, state, RENEW_MS);
    lease->request.on_turn(lease->request.context);
}

static bool can_use_token(const struct lease *lease)
{
    return lease->fleet->state == FLEET_JOINED &&
           strcmp(lease->token.position.epoch, lease->fleet->position.epoch) == 0;
}

static void send_release(struct lease *lease)
{
    if (can_use_token(lease))
        FLEET_RUN(lease->fleet, NULL, NULL, "release", span_of(lease->token.key),
                  WORD_OF(lease->token.fence));
}

static void on_reply(void *context, const struct redisReply *reply);

static void ask(struct lease *lease)
{
    if (!fleet_is_usable(lease->fleet) || lease->rejections > REJECTIONS_MAX) {
        give_turn(lease, LEASE_OVER);
        return;
    }
    enter(lease, LEASE_ASKING, lease->request.patience_ms);
    lease->was_notified = false;
    lease->references++;
    FLEET_RUN(lease->fleet, on_reply, lease, "get", span_of(lease->token.key), lease->token.tags,
              WORD_OF(lease->request.max_age_ms), span_of(lease->rejected_id));
}

static void offer(struct lease *lease, const struct redisReply *reply)
{
    struct frame frame;
    if (shared_answer_read(lease->fleet, &frame, reply) &&
        lease->request.on_answer(lease->request.context, &frame)) {
        lease->fleet->counts.hits++;
        enter(lease, LEASE_OVER, 0);
        return;
    }
    lease->rejections++;
    snprintf(lease->rejected_id, sizeof lease->rejected_id, "%.*s",
             SPAN_ARG(reply_text(reply_at(reply, 0))));
    ask(lease);
}

static void take_reply(struct lease *lease, const struct redisReply *reply)
{
    if (reply_number(reply) > 0) {
        uint64_t left_ms = (uint64_t)reply_number(reply);
        lease->fleet->counts.waits += !lease->has_waited;
        lease->has_waited = true;
        enter(lease, LEASE_WAITING, lease->was_notified ? 0 : MIN(left_ms + 1, RECHECK_MS));
    } else if (reply_text(reply_at(reply, 0)).p != NULL) { /* an answer's id */
        offer(lease, reply);
    } else {
        give_turn(lease, lease->token.fence != 0 ? LEASE_HELD : LEASE_OVER);
    }
}

static void on_reply(void *context, const struct redisReply *reply)
{
    struct lease *lease = context;
    if (reply_number(reply_at(reply, 0)) >= 0) {
        lease->has_earlier = reply_number(reply_at(reply, 2)) > 0;
        lease->token.position = lease->fleet->position;
        lease->token.position.seq = (uint64_t)reply_number(reply_at(reply, 0));
        lease->token.fence = (uint64_t)reply_number(reply_at(reply, 1));
    }
    if (lease->state == LEASE_ASKING) {
        take_reply(lease, reply);
    } else if (lease->token.fence != 0) {
        /* The upstream may have been asked before this token, so it does not cover the answer. */
        send_release(lease);
        lease->token.fence = 0;
    }
    unref(lease);
}

static void on_timer(void *context)
{
    struct lease *lease = context;
    if (lease->state == LEASE_ASKING) {
        give_turn(lease, LEASE_OVER);
    } else if (lease->state == LEASE_WAITING) {
        ask(lease);
    } else {
        if (can_use_token(lease))
            FLEET_RUN(lease->fleet, NULL, NULL, "renew", span_of(lease->token.key),
                      WORD_OF(lease->token.fence));
        timer_start(lease->timer, RENEW_MS);
    }
}

/* `key` is absent when the shared store is lost. */
static void on_lease_ended(struct fleet *fleet, struct span key)
{
    while (key.p == NULL && !TAILQ_EMPTY(&fleet->leases))
        give_turn(TAILQ_FIRST(&fleet->leases), LEASE_OVER);
    struct lease *lease;
    TAILQ_FOREACH (lease, &fleet->leases, link) {
        if (!span_is(key, lease->token.key))
            continue;
        lease->was_notified = true;
        if (lease->state == LEASE_WAITING)
            timer_start(lease->timer, 0);
    }
}

struct lease *lease_seek(struct fleet *fleet, const struct lease_request *request)
{
    assert(fleet_is_usable(fleet));
    struct lease *lease = xmalloc(sizeof *lease);
    *lease = (struct lease){fleet, *request, .references = 1, timer_new(on_timer, lease),
                            .has_earlier = true};
    buf_add(&lease->tags, request->tags);
    lease->token.tags = buf_span(&lease->tags);
    sodium_bin2hex(lease->token.key, sizeof lease->token.key, request->key.bytes,
                   sizeof request->key);
    fleet->on_lease_ended = on_lease_ended;
    TAILQ_INSERT_TAIL(&fleet->leases, lease, link);
    ask(lease);
    return lease;
}

bool lease_put(struct lease *lease, const struct key *key, const struct entry *entry,
               void (*done)(void *context), void *context)
{
    if (lease->token.fence == 0 ||
        !shared_answer_put(lease->fleet, &lease->token, key, entry, done, context))
        return false;
    enter(lease, LEASE_OVER, 0);
    return true;
}

bool lease_may_have_earlier(const struct lease *lease)
{
    return lease->has_earlier;
}

void lease_release(struct lease *lease)
{
    if (lease->state == LEASE_HELD)
        send_release(lease);
    enter(lease, LEASE_OVER, 0);
}

void lease_free(struct lease *lease)
{
    if (lease == NULL)
        return;
    lease_release(lease);
    unref(lease);
}
