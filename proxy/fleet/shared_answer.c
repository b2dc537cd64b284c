#include "proxy/fleet/shared_answer.h"

#include <sys/param.h>

#include "base/log.h"

#define KEEP_MAX_MS ((uint64_t)7 * 24 * 60 * 60 * 1000)

enum { AT_ID, AT_AGE, AT_FRAME, AT_PURGES };

struct put {
    struct fleet *fleet;
    void (*done)(void *context);
    void *context;
};

static bool was_purged(const struct frame *frame, const struct redisReply *reply)
{
    for (size_t i = AT_PURGES; i < reply_count(reply); i++) {
        struct fleet_event purge;
        if (!fleet_event_read(&purge, reply_text(reply_at(reply, i))) ||
            selection_matches(&purge.selection, frame))
            return true;
    }
    return false;
}

bool shared_answer_read(struct fleet *fleet, struct frame *frame, const struct redisReply *reply)
{
    if (reply_count(reply) < AT_PURGES)
        return false;
    uint64_t age_ms = (uint64_t)reply_number(reply_at(reply, AT_AGE));
    if (!frame_import(frame, reply_text(reply_at(reply, AT_FRAME)), age_ms, moment_now()) ||
        !span_equal(reply_text(reply_at(reply, AT_ID)), WORD_OF(frame->entry.id))) {
        fleet->counts.refused_frames++;
        return false;
    }
    return !was_purged(frame, reply);
}

static void on_put(void *context, const struct redisReply *reply)
{
    struct put *put = context;
    struct fleet *fleet = put->fleet;
    bool is_stored = reply_number(reply) == 1;
    fleet->counts.writes += is_stored;
    fleet->counts.failed_writes += !is_stored;
    if (reply != NULL && !is_stored && !fleet->is_full)
        log_warning("the shared store at %s is full, so new answers stay on this proxy",
                    fleet->url.shown);
    if (reply != NULL)
        fleet->is_full = !is_stored;
    put->done(put->context);
    free(put);
}

bool shared_answer_put(struct fleet *fleet, const struct fencing_token *token,
                       const struct key *key, const struct entry *entry,
                       void (*done)(void *context), void *context)
{
    uint64_t age_ms = moment_age_ms(entry->stored, moment_now());
    struct frame frame = {.entry = *entry};
    frame.entry.generations = (struct generations){0};
    struct buf bytes = {0};
    if (!fleet_is_usable(fleet) || strcmp(token->position.epoch, fleet->position.epoch) != 0 ||
        age_ms >= entry->keep_ms || frame_size(&frame) > SHARED_FRAME_MAX ||
        !frame_export(&bytes, key, &frame.entry))
        return false;
    struct put *put = xmalloc(sizeof *put);
    *put = (struct put){fleet, done, context};
    FLEET_RUN(fleet, on_put, put, "put", WORD_OF(entry->id), buf_span(&bytes), WORD_OF(age_ms),
              WORD_OF(MIN(entry->keep_ms - age_ms, KEEP_MAX_MS)), WORD_OF(token->position.seq),
              span_of(token->key), WORD_OF(token->fence), token->tags);
    buf_free(&bytes);
    return true;
}
