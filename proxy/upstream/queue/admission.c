#include "proxy/upstream/queue/admission.h"

#include <assert.h>
#include <sys/param.h>
#include <xxhash.h>

#include "base/alloc.h"

enum {
    TARGET_SHARE = 4,  /* a call should spend no more than this fraction of its time in any line */
    RESERVE_SHARE = 8, /* this fraction of the slots is kept for tools that hold few */
    STREAK = 3,        /* so many late answers or timeouts in a row are no accident */
    PROBE_MS = 1000,   /* a window that calls which hang have filled still lets one through */

    /* Until a caller has left, a tool's own line is kept short enough for one that waits this long.
     * Calls that a blocking server has been sent are lost by the time that the first one leaves. */
    ASSUMED_PATIENCE_MS = 2000,
};

enum { TOOL, SERVER, LEVELS };

/* The calls to one server, or to one of its tools. It lasts while any of them is queued or running.
 */
struct flow {
    uint64_t id;
    struct table_node node;
    uint64_t entries, running;
    uint64_t last_started, last_answered; /* the highest `number` of such a call */
    uint64_t started_ms, answered_ms;

    /* What a call takes by itself: the longest that the upstream has gone without answering one.
     * Calls that were given up leave such gaps too, so after them it is the fastest answer. */
    uint64_t own_ms;
    bool has_timed_out;

    unsigned late_answers, timeouts;  /* in a row */
    uint64_t window, window_until_ms; /* how many may run */
    uint64_t patience_ms, left_ms;    /* how long the last caller that left had waited, and when */
};

static struct flow *flow_get(struct admission *admission, uint64_t id)
{
    struct table_node *node = table_find(&admission->flows, (struct span){(char *)&id, sizeof id});
    struct flow *flow =
        node != NULL ? CONTAINER_OF(node, struct flow, node) : xmalloc(sizeof *flow);
    if (node == NULL) {
        *flow = (struct flow){id};
        table_add(&admission->flows, &flow->node, (struct span){(char *)&flow->id, sizeof id});
    }
    flow->entries++;
    return flow;
}

/* The window */

/* Callers may give up long before the deadline, which only those that have just done so can tell.
 * If none has, they are taken to wait for `assumed_ms`. */
static uint64_t patience_of(const struct queue_entry *entry, const struct flow *flow,
                            uint64_t assumed_ms, uint64_t now_ms)
{
    uint64_t allowed_ms = entry->deadline_ms > entry->entered_ms
                              ? entry->deadline_ms - entry->entered_ms
                              : UINT32_MAX;
    bool is_recent = now_ms < flow->left_ms + 2 * flow->patience_ms;
    return MIN(allowed_ms, is_recent ? flow->patience_ms : assumed_ms);
}

/* A window lapses unless callers go on waiting too long. */
static void keep_window(struct flow *flow, uint64_t window, uint64_t patience_ms, uint64_t now_ms)
{
    flow->window = MAX(window, 1);
    flow->window_until_ms = MAX(flow->window_until_ms, now_ms + 2 * patience_ms);
}

static bool has_window(const struct flow *flow, uint64_t now_ms)
{
    return now_ms < flow->window_until_ms;
}

static bool has_room(const struct flow *flow, uint64_t now_ms)
{
    return !has_window(flow, now_ms) || flow->running < flow->window ||
           now_ms - flow->started_ms >= MAX(PROBE_MS, 2 * flow->own_ms);
}

/* As in CoDel, a line shows when answer after answer has taken longer than a target. An answer that
 * a later call has overtaken stood in no line. */
static void note_answer(const struct queue_entry *entry, struct flow_place place, uint64_t now_ms)
{
    struct flow *flow = place.flow;
    uint64_t took_ms = now_ms - entry->sent_ms;
    flow->own_ms = flow->has_timed_out
                       ? MIN(flow->own_ms > 0 ? flow->own_ms : took_ms, took_ms)
                       : MAX(flow->own_ms, now_ms - MAX(entry->sent_ms, flow->answered_ms));
    uint64_t assumed_ms = flow == entry->places[TOOL].flow
                              ? MAX(ASSUMED_PATIENCE_MS, TARGET_SHARE * flow->own_ms)
                              : UINT32_MAX;
    uint64_t patience_ms = patience_of(entry, flow, assumed_ms, now_ms);
    uint64_t target_ms = MAX(patience_ms / TARGET_SHARE, flow->own_ms * 3 / 2 + 1);
    bool is_late = took_ms > target_ms;
    flow->late_answers = is_late && place.number > flow->last_answered ? flow->late_answers + 1 : 0;
    if (flow->late_answers >= STREAK)
        keep_window(flow, ((place.ahead + 1) * target_ms + took_ms - 1) / took_ms, patience_ms,
                    now_ms);
    else if (!is_late)
        flow->window = MAX(flow->window, MIN(flow->running, flow->window * 2)) + 1;
    flow->timeouts = 0;
    flow->answered_ms = now_ms;
    flow->last_answered = MAX(flow->last_answered, place.number);
}

static void note_given_up(const struct queue_entry *entry, struct flow_place place, uint64_t now_ms)
{
    struct flow *flow = place.flow;
    flow->patience_ms = now_ms - entry->entered_ms;
    flow->left_ms = now_ms;
    uint64_t window = has_window(flow, now_ms) ? flow->window : UINT64_MAX;
    if (entry->state == ENTRY_RUNNING && place.number > flow->last_answered &&
        ++flow->timeouts >= STREAK) {
        flow->has_timed_out = true;
        keep_window(flow, MIN(window, flow->running) / 2, flow->patience_ms, now_ms);
    } else if (entry->state == ENTRY_QUEUED && has_window(flow, now_ms)) {
        keep_window(flow, window, flow->patience_ms, now_ms);
    }
}

void admission_answered(struct queue_entry *entry, uint64_t now_ms)
{
    for (size_t i = 0; i < LEVELS && entry->places[i].flow != NULL; i++)
        note_answer(entry, entry->places[i], now_ms);
}

void admission_given_up(struct queue_entry *entry, uint64_t now_ms)
{
    for (size_t i = 0; i < LEVELS && entry->places[i].flow != NULL && !entry->is_given_up; i++)
        note_given_up(entry, entry->places[i], now_ms);
    entry->is_given_up = true;
}

/* The queue */

void admission_init(struct admission *admission, const struct admission_hooks *hooks)
{
    *admission = (struct admission){hooks};
    TAILQ_INIT(&admission->queue);
    TAILQ_INIT(&admission->overdue_entries);
}

void admission_free(struct admission *admission)
{
    assert(admission->flows.count == 0);
    table_free(&admission->flows);
}

/* Returns the entry to ENTRY_OUTSIDE, still in its flows. */
static void uncount(struct admission *admission, struct queue_entry *entry)
{
    switch (entry->state) {
    case ENTRY_OUTSIDE:
        break;
    case ENTRY_QUEUED:
        TAILQ_REMOVE(&admission->queue, entry, link);
        admission->queued--;
        break;
    case ENTRY_RUNNING:
        admission->running--;
        --*entry->slots;
        for (size_t i = 0; i < LEVELS && entry->places[i].flow != NULL; i++)
            entry->places[i].flow->running--;
        break;
    case ENTRY_OVERDUE:
        TAILQ_REMOVE(&admission->overdue_entries, entry, link);
        admission->overdue--;
        break;
    }
    entry->state = ENTRY_OUTSIDE;
}

static void release(struct admission *admission, struct queue_entry *entry)
{
    uncount(admission, entry);
    for (size_t i = 0; i < LEVELS; i++) {
        struct flow *flow = entry->places[i].flow;
        if (flow != NULL && --flow->entries == 0) {
            table_remove(&admission->flows, &flow->node);
            free(flow);
        }
        entry->places[i].flow = NULL;
    }
}

void admission_occupy(struct admission *admission, struct queue_entry *entry)
{
    assert(entry->state == ENTRY_OUTSIDE);
    entry->state = ENTRY_RUNNING;
    admission->running++;
    ++*entry->slots;
}

/* A tool with no call running is not held up by the line of others, which it may well overtake. */
static bool may_start(const struct admission *admission, const struct queue_entry *entry,
                      uint64_t now_ms)
{
    const struct flow *tool = entry->places[TOOL].flow;
    if (*entry->slots >= admission->max_running)
        return false;
    uint64_t free_slots = admission->max_running - *entry->slots;
    if (free_slots <= admission->max_running / RESERVE_SHARE && 4 * tool->running >= free_slots)
        return false;
    return tool->running == 0 ||
           (has_room(tool, now_ms) && has_room(entry->places[SERVER].flow, now_ms));
}

static void start(struct admission *admission, struct queue_entry *entry, uint64_t now_ms)
{
    uncount(admission, entry);
    admission_occupy(admission, entry);
    for (struct flow_place *place = entry->places; place < entry->places + LEVELS; place++) {
        place->number = ++place->flow->last_started;
        place->ahead = place->flow->running++;
        place->flow->started_ms = now_ms;
    }
    entry->sent_ms = now_ms;
    admission->hooks->start(entry);
}

static void refuse(struct admission *admission, struct queue_entry *entry, bool is_full)
{
    release(admission, entry);
    admission->hooks->refuse(entry, is_full);
}

/* It is this entry's turn. If it has waited long, its client's newest call of that tool goes in its
 * place, since that one is likelier to be answered in time. */
static struct queue_entry *choose(struct admission *admission, struct queue_entry *entry,
                                  uint64_t now_ms)
{
    const struct flow *tool = entry->places[TOOL].flow;
    if (now_ms - entry->entered_ms <= patience_of(entry, tool, UINT32_MAX, now_ms) / TARGET_SHARE)
        return entry;
    struct queue_entry *newest = TAILQ_LAST(&admission->queue, queue_entries);
    while (newest->places[TOOL].flow != tool || newest->client != entry->client)
        newest = TAILQ_PREV(newest, queue_entries, link);
    return newest;
}

void admission_review(struct admission *admission, uint64_t now_ms)
{
    for (struct queue_entry *entry = TAILQ_FIRST(&admission->queue), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        /* This is the last review before the caller would time out, and not learn why. */
        if (entry->deadline_ms != 0 && now_ms + 2 * ADMISSION_REVIEW_MS >= entry->deadline_ms) {
            admission_given_up(entry, now_ms);
            refuse(admission, entry, false);
        } else if (may_start(admission, entry, now_ms)) {
            struct queue_entry *chosen = choose(admission, entry, now_ms);
            if (chosen != entry)
                next = entry;
            admission->turn = MAX(admission->turn, entry->turn);
            start(admission, chosen, now_ms);
        }
    }
}

/* Fair queuing: an entry's turn follows that of its client's last one, or else the current turn. */
static void enqueue(struct admission *admission, struct queue_entry *entry)
{
    struct queue_entry *other = TAILQ_LAST(&admission->queue, queue_entries);
    while (other != NULL && other->client != entry->client)
        other = TAILQ_PREV(other, queue_entries, link);
    entry->turn = (other != NULL ? other->turn : admission->turn) + 1;
    other = TAILQ_LAST(&admission->queue, queue_entries);
    while (other != NULL && other->turn > entry->turn)
        other = TAILQ_PREV(other, queue_entries, link);
    if (other != NULL)
        TAILQ_INSERT_AFTER(&admission->queue, other, entry, link);
    else
        TAILQ_INSERT_HEAD(&admission->queue, entry, link);
    entry->state = ENTRY_QUEUED;
    admission->queued++;
}

void admission_enter(struct admission *admission, struct queue_entry *entry, uint64_t server,
                     struct span tool, uint64_t now_ms)
{
    assert(entry->state == ENTRY_OUTSIDE);
    entry->entered_ms = now_ms;
    struct flow *flow = flow_get(admission, XXH3_64bits_withSeed(tool.p, tool.n, server));
    entry->places[TOOL].flow = flow;
    entry->places[SERVER].flow = flow_get(admission, server);
    if (flow->entries == flow->running + 1 && may_start(admission, entry, now_ms)) {
        start(admission, entry, now_ms);
        return;
    }
    enqueue(admission, entry);
    struct queue_entry *last = TAILQ_LAST(&admission->queue, queue_entries);
    assert(last != NULL);
    /* Slots that are kept free must not cost a call its place. */
    if (admission->queued > admission->max_queued &&
        admission->queued + admission->running > admission->max_queued + admission->max_running)
        refuse(admission, last, true);
}

void admission_overdue(struct admission *admission, struct queue_entry *entry, uint64_t now_ms)
{
    if (entry->state == ENTRY_OVERDUE)
        return;
    release(admission, entry);
    if (admission->overdue >= admission->max_overdue && admission->overdue > 0) {
        struct queue_entry *oldest = TAILQ_FIRST(&admission->overdue_entries);
        release(admission, oldest);
        admission->hooks->drop(oldest);
    }
    entry->state = ENTRY_OVERDUE;
    TAILQ_INSERT_TAIL(&admission->overdue_entries, entry, link);
    admission->overdue++;
    admission_review(admission, now_ms);
}

void admission_leave(struct admission *admission, struct queue_entry *entry, uint64_t now_ms)
{
    bool had_slot = entry->state == ENTRY_RUNNING;
    release(admission, entry);
    if (had_slot)
        admission_review(admission, now_ms);
}
