#include "proxy/fleet/fleet.h"

#include <inttypes.h>
#include <sodium.h>
#include <sys/param.h>

#include "base/log.h"
#include "proxy/loop/timer.h"

/* Of the keys and the operations in fleet.lua. Frames and events have versions of their own. */
#define KEY_PREFIX "ergo-mcp-proxy:1:"

enum {
    HEARTBEAT_MS = 1000,
    SILENT_BEATS_MAX = 3,
    RETRY_FIRST_MS = 50,
    RETRY_MAX_MS = 1000,
    CONFIRM_MS = 1000,
    OUTBOX_MAX = 512,
    INTENTS_KEPT_MS = 30 * 1000, /* the others', while there is no news of them */
};

struct outgoing {
    struct buf event;
    STAILQ_ENTRY(outgoing) link;
};

struct confirmation {
    size_t unsent; /* how many of the events that it covers are still in the outbox */
    uint64_t seq;  /* the last of them, once none is */
    struct timer *timer;
    void (*done)(void *context, bool is_confirmed);
    void *context;
    STAILQ_ENTRY(confirmation) link;
};

static void write_random_id(char id[FLEET_ID_SIZE])
{
    uint8_t bytes[FLEET_ID_SIZE / 2];
    randombytes_buf(bytes, sizeof bytes);
    sodium_bin2hex(id, FLEET_ID_SIZE, bytes, sizeof bytes);
}

static void report_change(const struct fleet *fleet)
{
    if (fleet->hooks.on_change != NULL)
        fleet->hooks.on_change(fleet->hooks.context);
}

static void report_event(struct fleet *fleet, const struct fleet_event *event)
{
    if (fleet->hooks.on_event != NULL)
        fleet->hooks.on_event(fleet->hooks.context, event);
}

static void report_loss(struct fleet *fleet, const char *why)
{
    log_info("%s, so the answers that are stored here are invalidated", why);
    fleet->counts.resets++;
    report_event(fleet, NULL);
}

/* Waiting for the others */

/* Each covers the events of those before it, and has a later deadline, so they end in order. */
static void end_first_confirmation(struct fleet *fleet, bool is_confirmed)
{
    struct confirmation *wait = STAILQ_FIRST(&fleet->confirmations);
    STAILQ_REMOVE_HEAD(&fleet->confirmations, link);
    fleet->counts.unconfirmed += !is_confirmed;
    timer_free(wait->timer);
    wait->done(wait->context, is_confirmed);
    free(wait);
}

static void on_confirmation_late(void *fleet)
{
    end_first_confirmation(fleet, false);
}

static void confirm_up_to(struct fleet *fleet, uint64_t seq)
{
    for (struct confirmation *wait; (wait = STAILQ_FIRST(&fleet->confirmations)) != NULL &&
                                    wait->unsent == 0 && wait->seq <= seq;)
        end_first_confirmation(fleet, true);
}

/* Following the log */

static void on_synced(void *context, const struct redisReply *reply);

static void sync_log(struct fleet *fleet)
{
    fleet->needs_sync = fleet->is_syncing;
    if (!fleet->has_epoch || fleet->is_syncing)
        return;
    fleet->is_syncing = true;
    if (fleet->holds == 0)
        fleet->applied = fleet->position.seq;
    FLEET_RUN(fleet, on_synced, fleet, "sync", WORD_OF(fleet->position.seq),
              WORD_OF(fleet->applied), WORD_OF(fleet->needs_heartbeat));
    fleet->needs_heartbeat = false;
}

static void apply_events(struct fleet *fleet, const struct redisReply *reply)
{
    enum { HAS_GAP = 3, FOREIGN_TAGS, FIRST_EVENT };
    fleet->foreign_tags.n = 0;
    buf_add(&fleet->foreign_tags, reply_text(reply_at(reply, FOREIGN_TAGS)));
    fleet->synced_ms = loop_now_ms();
    if (reply_number(reply_at(reply, HAS_GAP)) != 0)
        report_loss(fleet, "this proxy has missed more of the fleet's log than is kept");
    for (size_t i = FIRST_EVENT; i < reply_count(reply); i++) {
        struct fleet_event event;
        if (fleet_event_read(&event, reply_text(reply_at(reply, i))))
            report_event(fleet, &event);
        else
            report_loss(fleet, "the fleet's log has an event that this version cannot read");
    }
}

static void on_synced(void *context, const struct redisReply *reply)
{
    struct fleet *fleet = context;
    fleet->is_syncing = false;
    if (reply == NULL)
        return;
    apply_events(fleet, reply);
    uint64_t seq = (uint64_t)reply_number(reply_at(reply, 0));
    bool has_news = seq != fleet->position.seq;
    fleet->position.seq = seq;
    fleet->members = (uint64_t)reply_number(reply_at(reply, 2));
    if (fleet->state != FLEET_JOINED) {
        log_info("joined the fleet at %s", fleet->url.shown);
        fleet->state = FLEET_JOINED;
        fleet->retry_ms = 0;
        free(fleet->problem);
        fleet->problem = NULL;
    }
    if (has_news || fleet->needs_sync)
        sync_log(fleet); /* which tells the others that those events are applied */
    confirm_up_to(fleet, (uint64_t)reply_number(reply_at(reply, 1)));
    report_change(fleet);
}

void fleet_hold(struct fleet *fleet)
{
    fleet->holds++;
}

void fleet_release(struct fleet *fleet)
{
    if (--fleet->holds == 0)
        sync_log(fleet);
}

bool fleet_confirm(struct fleet *fleet, void (*done)(void *context, bool is_confirmed),
                   void *context)
{
    if (fleet->state != FLEET_JOINED)
        return false;
    struct confirmation *wait = xmalloc(sizeof *wait);
    *wait = (struct confirmation){fleet->outbox_count, fleet->published,
                                  timer_new(on_confirmation_late, fleet), done, context};
    timer_start(wait->timer, CONFIRM_MS);
    STAILQ_INSERT_TAIL(&fleet->confirmations, wait, link);
    sync_log(fleet);
    return true;
}

/* Publishing */

static void drop_first_outgoing(struct fleet *fleet)
{
    struct outgoing *first = STAILQ_FIRST(&fleet->outbox);
    STAILQ_REMOVE_HEAD(&fleet->outbox, link);
    fleet->outbox_count--;
    buf_free(&first->event);
    free(first);
}

static void on_published(void *context, const struct redisReply *reply)
{
    struct fleet *fleet = context;
    if (reply == NULL)
        return;
    drop_first_outgoing(fleet);
    fleet->published = (uint64_t)reply_number(reply);
    struct confirmation *wait;
    STAILQ_FOREACH(wait, &fleet->confirmations, link)
    if (wait->unsent > 0 && --wait->unsent == 0)
        wait->seq = fleet->published;
    report_change(fleet);
}

/* Whether an event that is waiting anyway has the same effect. A watch's takes the new value. */
static bool merge_outgoing(struct fleet *fleet, struct span event)
{
    size_t compared = event.p[0] == EVENT_WATCH ? 1 + sizeof(struct key) : event.n;
    struct outgoing *old;
    STAILQ_FOREACH(old, &fleet->outbox, link)
    {
        if (old->event.n == event.n && memcmp(old->event.p, event.p, compared) == 0) {
            memcpy(old->event.p, event.p, event.n);
            return true;
        }
    }
    return false;
}

void fleet_publish(struct fleet *fleet, const struct fleet_event *event)
{
    static const struct fleet_event purge_of_all = {EVENT_PURGE};
    struct buf bytes = {0};
    fleet_event_write(&bytes, event);
    if (!fleet->has_epoch && merge_outgoing(fleet, buf_span(&bytes))) {
        buf_free(&bytes);
        return;
    }
    if (!fleet->has_epoch && fleet->outbox_count >= OUTBOX_MAX) {
        while (fleet->outbox_count > 0)
            drop_first_outgoing(fleet);
        bytes.n = 0;
        fleet_event_write(&bytes, &purge_of_all);
    }
    struct outgoing *outgoing = xmalloc(sizeof *outgoing);
    outgoing->event = bytes;
    STAILQ_INSERT_TAIL(&fleet->outbox, outgoing, link);
    fleet->outbox_count++;
    if (fleet->has_epoch)
        FLEET_RUN(fleet, on_published, fleet, "publish", buf_span(&bytes));
}

/* Write intents */

void fleet_set_intents(struct fleet *fleet, const struct write_intent *intents, size_t count)
{
    fleet->intents.n = 0;
    for (size_t i = 0; i < count; i++) {
        buf_add_bytes(&fleet->intents, intents[i].tag, TAG_ID_SIZE);
        buf_printf(&fleet->intents, "%016" PRIu64, intents[i].left_ms);
    }
    if (fleet->has_epoch)
        FLEET_RUN(fleet, NULL, NULL, "intend", buf_span(&fleet->intents));
}

bool fleet_has_intent(const struct fleet *fleet, const struct key *tags, size_t count)
{
    const struct buf *known = &fleet->foreign_tags;
    for (size_t at = 0; at + TAG_ID_SIZE <= known->n; at += TAG_ID_SIZE)
        for (size_t i = 0; i < count; i++)
            if (memcmp(known->p + at, tags[i].bytes, TAG_ID_SIZE) == 0)
                return loop_now_ms() - fleet->synced_ms < INTENTS_KEPT_MS;
    return false;
}

/* Staying connected */

static void on_joined(void *context, const struct redisReply *reply)
{
    struct fleet *fleet = context;
    struct span epoch = reply_text(reply_at(reply, 0)), secret = reply_text(reply_at(reply, 1));
    if (epoch.n != FLEET_ID_SIZE - 1 || secret.n != sizeof fleet->secret) {
        if (reply != NULL)
            fleet_link_fail(fleet->link, "the state of the fleet is damaged");
        return;
    }
    memcpy(&fleet->secret, secret.p, secret.n);
    if (fleet->hooks.on_secret != NULL)
        fleet->hooks.on_secret(fleet->hooks.context, &fleet->secret);
    if (!span_is(epoch, fleet->position.epoch)) {
        if (fleet->position.epoch[0] != '\0')
            report_loss(fleet, "the shared store has been restarted, emptied or replaced");
        else
            report_event(fleet, NULL);
        memcpy(fleet->position.epoch, epoch.p, epoch.n);
        fleet->position.seq = (uint64_t)reply_number(reply_at(reply, 2));
        fleet->applied = fleet->published = 0;
    }
    fleet->has_epoch = true;
    FLEET_RUN(fleet, NULL, NULL, "intend", buf_span(&fleet->intents));
    const struct outgoing *outgoing;
    STAILQ_FOREACH(outgoing, &fleet->outbox, link)
    FLEET_RUN(fleet, on_published, fleet, "publish", buf_span(&outgoing->event));
    sync_log(fleet);
    fleet->silent_beats = 0;
    timer_start(fleet->timer, HEARTBEAT_MS);
}

static void on_open(void *context, struct span run_id)
{
    struct fleet *fleet = context;
    char epoch[FLEET_ID_SIZE]; /* in case a new one has to begin */
    write_random_id(epoch);
    const struct span words[] = {SPAN("join"), span_of(epoch), run_id, key_span(&fleet->secret)};
    fleet_link_run(fleet->link, words, COUNT(words), on_joined, fleet);
}

/* A message only says that there is something to read, so a lost one costs a heartbeat's time. */
static void on_message(void *context, struct span message)
{
    struct fleet *fleet = context;
    fleet->silent_beats = 0;
    if (span_is(message, "e") || (span_is(message, "a") && !STAILQ_EMPTY(&fleet->confirmations)))
        sync_log(fleet);
    else if (span_starts(message, "l") && fleet->on_lease_ended != NULL)
        fleet->on_lease_ended(fleet, span_after(message, 1));
}

static void disconnect(struct fleet *fleet, enum fleet_state state)
{
    struct fleet_link *link = fleet->link;
    fleet->state = state;
    fleet->link = NULL;
    fleet->has_epoch = false;
    fleet->members = 0;
    if (link != NULL)
        fleet_link_close(link);
    if (fleet->on_lease_ended != NULL)
        fleet->on_lease_ended(fleet, SPAN_NONE);
    while (!STAILQ_EMPTY(&fleet->confirmations))
        end_first_confirmation(fleet, false);
}

static void on_failed(void *context, const char *why)
{
    struct fleet *fleet = context;
    bool is_new = fleet->state != FLEET_ALONE;
    log_at(is_new ? LEVEL_WARNING : LEVEL_DEBUG,
           "cannot use the shared store at %s: %s; carrying on alone", fleet->url.shown, why);
    fleet->counts.outages += is_new;
    free(fleet->problem);
    fleet->problem = xstrdup(why);
    disconnect(fleet, FLEET_ALONE);
    timer_start(fleet->timer, fleet->retry_ms);
    fleet->retry_ms = MIN(MAX(2 * fleet->retry_ms, RETRY_FIRST_MS), RETRY_MAX_MS);
    report_change(fleet);
}

static void on_timer(void *context)
{
    struct fleet *fleet = context;
    if (fleet->link == NULL) {
        fleet->link = fleet_link_open(&(struct fleet_link_options){
            &fleet->url, fleet->state_key, fleet->member, on_open, on_message, on_failed, fleet});
        return;
    }
    if (++fleet->silent_beats > SILENT_BEATS_MAX)
        fleet_link_fail(fleet->link, "its notifications have stopped");
    fleet->needs_heartbeat = true;
    sync_log(fleet);
    timer_start(fleet->timer, HEARTBEAT_MS);
}

bool fleet_is_usable(const struct fleet *fleet)
{
    return fleet->state == FLEET_JOINED && !fleet_link_is_busy(fleet->link);
}

struct fleet *fleet_new(const char *url, const char *name_space, const struct key *secret,
                        struct fleet_position position, const struct fleet_hooks *hooks)
{
    struct fleet *fleet = xmalloc(sizeof *fleet);
    *fleet = (struct fleet){.position = position, .hooks = *hooks, .secret = *secret};
    shared_url_parse(&fleet->url, span_of(url));
    char name[FLEET_ID_SIZE];
    struct key hash = KEY_OF(SPAN("fleet"), span_of(name_space));
    sodium_bin2hex(name, sizeof name, hash.bytes, FLEET_ID_SIZE / 2);
    fleet->state_key = xformat(KEY_PREFIX "%s", name);
    write_random_id(fleet->member);
    TAILQ_INIT(&fleet->leases);
    STAILQ_INIT(&fleet->outbox);
    STAILQ_INIT(&fleet->confirmations);
    fleet->timer = timer_new(on_timer, fleet);
    timer_start(fleet->timer, 0);
    return fleet;
}

void fleet_stop(struct fleet *fleet)
{
    timer_free(fleet->timer);
    fleet->timer = NULL;
    disconnect(fleet, FLEET_STOPPED);
}

void fleet_free(struct fleet *fleet)
{
    while (fleet->outbox_count > 0)
        drop_first_outgoing(fleet);
    shared_url_free(&fleet->url);
    free(fleet->problem);
    free(fleet->state_key);
    buf_free(&fleet->intents);
    buf_free(&fleet->foreign_tags);
    free(fleet);
}
