#include "proxy/upstream/queue/pace.h"

#include <sys/param.h>

#include "base/alloc.h"

enum {
    TOOLS_MAX = 512,
    NAME_MAX_BYTES = 128,
    SAMPLES = 16, /* a mean follows about this many of the latest answers */

    EVIDENCE_ENOUGH = 2,
    EVIDENCE_MAX = 3,
    CONFIRMING_LOAD = 8, /* among fewer calls, latency may grow twice by chance */
    NOISE_MS = 4,        /* a smaller growth of latency shows nothing */
    OVERTAKING_MIN = 4,  /* with fewer calls ahead for each child, their order shows nothing */
    OVERTAKING_ANSWERS = 8,

    /* Until more is known, a burst that a blocking server could not finish in time pauses briefly,
     * since the first answers tell what kind of server this is. */
    FIRST_GUESS_MS = 100,
    PAUSE_AFTER_CALLS = 8,
    PAUSE_MAX_MS = 250,

    /* A tool that has timed out this often in a row gets only a few slots, until it answers. */
    HANG_TIMEOUTS = 16,
    HANG_SLOTS = 8,
};

/* The share of its time that a call may be expected to need. A new call needs more to spare, so
 * that it is refused at once rather than after a wait. */
#define NEW_SHARE 0.85
#define QUEUED_SHARE 0.95

struct tool_pace {
    struct table_node node;
    SLIST_ENTRY(tool_pace) entry;
    unsigned samples, timeouts, awaited;
    unsigned overtakes; /* it is taken to wait for no backlog, for this many more answers */
    bool has_shown_backlog;
    double latency_ms, deviation_ms, fastest_ms;
    double cost_ms; /* what one call adds to a backlog */

    /* An earlier answer, to compare with one that had at least twice the load. */
    uint64_t reference_load;
    double reference_ms;
    char name[];
};

struct pace *pace_new(uint64_t children)
{
    struct pace *pace = xcalloc(1, sizeof *pace);
    TAILQ_INIT(&pace->sent);
    pace->children = pace->width = children;
    return pace;
}

void pace_free(struct pace *pace)
{
    if (pace == NULL)
        return;
    for (struct tool_pace *tool = SLIST_FIRST(&pace->tools), *next; tool != NULL; tool = next) {
        next = SLIST_NEXT(tool, entry);
        table_remove(&pace->by_name, &tool->node);
        free(tool);
    }
    table_free(&pace->by_name);
    free(pace);
}

struct tool_pace *pace_tool(struct pace *pace, struct span name)
{
    name.n = MIN(name.n, NAME_MAX_BYTES);
    struct table_node *node = table_find(&pace->by_name, name);
    if (node != NULL)
        return CONTAINER_OF(node, struct tool_pace, node);
    if (pace->by_name.count == TOOLS_MAX)
        return SLIST_FIRST(&pace->tools);
    struct tool_pace *tool = xcalloc(1, sizeof *tool + name.n);
    if (name.n > 0)
        memcpy(tool->name, name.p, name.n);
    table_add(&pace->by_name, &tool->node, (struct span){tool->name, name.n});
    SLIST_INSERT_HEAD(&pace->tools, tool, entry);
    return tool;
}

static double between(uint64_t earlier_ms, uint64_t later_ms)
{
    return later_ms > earlier_ms ? (double)(later_ms - earlier_ms) : 0;
}

/* Deciding */

static double cost_of(const struct paced_call *call)
{
    if (call->tool->overtakes > 0)
        return 0;
    return call->tool->samples > 0 ? call->tool->cost_ms : call->pace->cost_ms;
}

/* A call that a later one has overtaken is in nobody's way, and the oldest is partly done. */
static double backlog_ms(const struct pace *pace, uint64_t now_ms)
{
    double total = 0;
    const struct paced_call *call;
    TAILQ_FOREACH (call, &pace->sent, entry) {
        double done = total == 0 ? between(MAX(call->sent_ms, pace->answer_ms), now_ms) : 0;
        if (call->number > pace->answered && cost_of(call) > 0)
            total += MAX(cost_of(call) - done, 0.001);
    }
    return total;
}

static bool is_too_late(const struct paced_call *call, struct pace_review *review, double need_ms)
{
    double share = review->now_ms == call->entered_ms ? NEW_SHARE : QUEUED_SHARE;
    double excess_ms = need_ms - share * between(review->now_ms, call->deadline_ms);
    review->excess_ms = (uint64_t)MAX(excess_ms, 0);
    return excess_ms > 0;
}

static enum pace_verdict decide_behind_backlog(const struct paced_call *call,
                                               struct pace_review *review, bool is_next)
{
    const struct pace *pace = call->pace;
    double sent_ms = pace->ahead.sent_ms, fastest_ms = call->tool->fastest_ms;
    bool is_idle = is_next && pace->awaited == 0;
    /* However bad the estimate, one call is let through, and its answer corrects it. */
    if (is_idle && review->now_ms == call->entered_ms)
        return PACE_SEND;
    if (is_too_late(call, review, MAX(sent_ms + pace->ahead.queued_ms + cost_of(call), fastest_ms)))
        return PACE_TOO_LATE;
    /* The upstream gets enough to stay busy. The rest wait here, where they can still be refused.
     */
    double enough_ms = MAX(between(call->entered_ms, call->deadline_ms) / 3, 2 * fastest_ms);
    return is_idle || (is_next && sent_ms <= enough_ms) ? PACE_SEND : PACE_WAIT;
}

/* Slow calls would fill the timeout before their answers had shown a backlog. An earlier sign is
 * that answers keep coming, in order, while the next one is already later than a lone call's. */
static bool seems_to_block(const struct pace *pace, uint64_t now_ms)
{
    const struct paced_call *next;
    TAILQ_FOREACH (next, &pace->sent, entry)
        if (next->number > pace->answered)
            break;
    if (next == NULL || pace->has_reordered)
        return false;
    double fastest_ms = next->tool->fastest_ms;
    return between(pace->answer_ms, now_ms) < 2.5 * fastest_ms &&
           between(next->sent_ms, now_ms) > 1.25 * fastest_ms + NOISE_MS;
}

static bool should_pause(const struct paced_call *call, uint64_t now_ms)
{
    const struct pace *pace = call->pace;
    const struct tool_pace *tool = call->tool;
    double allowed_ms = between(call->entered_ms, call->deadline_ms);
    double left_ms = between(now_ms, call->deadline_ms);
    double worst_cost_ms = tool->samples > 0 ? tool->cost_ms : FIRST_GUESS_MS;
    if (pace->has_overtaken || (double)(pace->awaited + 1) * worst_cost_ms <= NEW_SHARE * left_ms)
        return false;
    if (seems_to_block(pace, now_ms))
        return true;
    if (pace->awaited < PAUSE_AFTER_CALLS || left_ms < allowed_ms / 2)
        return false;
    double pause_ms = MIN(allowed_ms / 10, PAUSE_MAX_MS);
    return now_ms < pace->suspect_until_ms ||
           (tool->fastest_ms <= pause_ms &&
            between(MAX(call->entered_ms, pace->answer_ms), now_ms) < pause_ms);
}

static enum pace_verdict decide_side_by_side(const struct paced_call *call,
                                             struct pace_review *review, bool is_next)
{
    const struct pace *pace = call->pace;
    const struct tool_pace *tool = call->tool;
    double wait_ms = 0;
    if (!is_next) {
        wait_ms = (pace->ahead.latency_ms + tool->latency_ms) / (double)MAX(review->slots, 1);
        wait_ms = MAX(wait_ms - between(MAX(pace->answer_ms, call->entered_ms), review->now_ms), 0);
    }
    /* A call is refused only for the time it loses here. A tool that is simply slow gets its try.
     */
    bool loses_time = !is_next || review->now_ms > call->entered_ms;
    if (loses_time && tool->samples > 0 &&
        tool->latency_ms < between(call->entered_ms, call->deadline_ms) &&
        is_too_late(call, review, wait_ms + tool->latency_ms + tool->deviation_ms))
        return PACE_TOO_LATE;
    return is_next && !should_pause(call, review->now_ms) ? PACE_SEND : PACE_WAIT;
}

static void count_as_sent(struct paced_call *call, uint64_t now_ms)
{
    struct pace *pace = call->pace;
    call->state = PACED_AWAITED;
    call->sent_ms = now_ms;
    call->number = ++pace->last_number;
    call->departures = pace->departures;
    call->ahead = pace->outstanding++;
    pace->awaited++;
    call->tool->awaited++;
    pace->ahead.sent_ms += cost_of(call);
    TAILQ_INSERT_TAIL(&pace->sent, call, entry);
}

enum pace_verdict pace_decide(struct paced_call *call, struct pace_review *review)
{
    struct pace *pace = call->pace;
    bool has_backlog = pace->evidence >= EVIDENCE_ENOUGH && pace->is_confirmed;
    if (pace->ahead.review != review->number) {
        memset(&pace->ahead, 0, sizeof pace->ahead);
        pace->ahead.review = review->number;
        pace->ahead.sent_ms = has_backlog ? backlog_ms(pace, review->now_ms) : 0;
    }
    bool is_next = review->has_free_slot &&
                   (pace->ahead.calls == 0 || (has_backlog && call->tool->overtakes > 0));
    enum pace_verdict verdict;
    if (call->deadline_ms == 0)
        verdict = is_next ? PACE_SEND : PACE_WAIT;
    else if (call->tool->timeouts >= HANG_TIMEOUTS && call->tool->awaited >= HANG_SLOTS)
        verdict = PACE_HANGS;
    else if (review->now_ms >= call->deadline_ms && review->now_ms > call->entered_ms)
        verdict = PACE_TOO_LATE;
    else if (has_backlog && call->tool->overtakes == 0)
        verdict = decide_behind_backlog(call, review, is_next);
    else
        verdict = decide_side_by_side(call, review, is_next);

    if (verdict == PACE_SEND) {
        count_as_sent(call, review->now_ms);
    } else if (verdict == PACE_WAIT) {
        pace->ahead.calls++;
        pace->ahead.queued_ms += cost_of(call);
        pace->ahead.latency_ms += call->tool->latency_ms;
    }
    return verdict;
}

/* Learning */

/* Twice the load at the same latency is an upstream that runs calls side by side. */
static void weigh_evidence(const struct paced_call *call, double latency_ms, uint64_t now_ms)
{
    struct pace *pace = call->pace;
    struct tool_pace *tool = call->tool;
    uint64_t load = call->ahead + 1;
    bool has_doubled = tool->reference_load > 0 && load >= 2 * tool->reference_load;
    bool has_grown = latency_ms >= MAX(1.5 * tool->reference_ms, tool->reference_ms + NOISE_MS);
    /* A single call ahead may have been nearly done, so then no growth shows nothing. */
    has_doubled &= has_grown || load > 2;
    uint64_t slack = call->ahead / 4;
    bool is_in_order = pace->answered <= call->number + slack &&
                       pace->departures - call->departures + slack >= call->ahead;
    if (has_doubled && has_grown && is_in_order) {
        tool->has_shown_backlog = true;
        pace->evidence += pace->evidence < EVIDENCE_MAX;
        pace->is_confirmed |= MAX(load, pace->outstanding) >= CONFIRMING_LOAD;
        pace->is_confirmed &= pace->evidence >= EVIDENCE_ENOUGH;
        pace->suspect_until_ms = now_ms + (uint64_t)(2 * latency_ms);
    } else if (has_doubled && latency_ms > NOISE_MS && load > pace->width) {
        pace->evidence -= pace->evidence > 0;
        pace->suspect_until_ms = 0;
        if (latency_ms < 1.25 * tool->fastest_ms)
            pace->width = MAX(pace->width, load);
    }
    if (has_doubled || load <= tool->reference_load || tool->reference_load == 0) {
        tool->reference_load = load;
        tool->reference_ms = latency_ms;
    }
}

static void follow(double *mean, double sample, unsigned samples)
{
    *mean += (sample - *mean) / samples;
}

/* A busy upstream spent the time since its previous answer on this one. */
static void learn_cost(const struct paced_call *call, double latency_ms, uint64_t now_ms)
{
    struct pace *pace = call->pace;
    struct tool_pace *tool = call->tool;
    bool had_room = call->ahead < pace->width;
    double cost_ms = had_room ? latency_ms / (double)pace->width
                              : between(MAX(call->sent_ms, pace->answer_ms), now_ms);
    follow(&tool->cost_ms, cost_ms, had_room ? MIN(tool->samples, 4) : tool->samples);
    follow(&pace->cost_ms, cost_ms, pace->cost_ms > 0 ? SAMPLES : 1);
    pace->has_reordered |= pace->children == 1 && call->number < pace->answered;
    pace->answered = MAX(pace->answered, call->number);
    pace->answer_ms = now_ms;
}

static void learn(const struct paced_call *call, uint64_t now_ms)
{
    struct tool_pace *tool = call->tool;
    double latency_ms = between(call->sent_ms, now_ms), error_ms = latency_ms - tool->latency_ms;
    if (tool->samples == 0 || latency_ms < tool->fastest_ms)
        tool->fastest_ms = latency_ms;
    if (tool->samples > 0)
        follow(&tool->deviation_ms, MAX(error_ms, -error_ms), SAMPLES);
    tool->samples += tool->samples < SAMPLES;
    tool->timeouts = 0;
    follow(&tool->latency_ms, latency_ms, MIN(tool->samples, 4));

    uint64_t gone_before = call->pace->departures - call->departures;
    if (call->ahead >= OVERTAKING_MIN * call->pace->children && 2 * gone_before < call->ahead) {
        /* What this tool seemed to show before was chance. */
        if (tool->has_shown_backlog)
            call->pace->evidence = 0;
        tool->has_shown_backlog = false;
        tool->overtakes = OVERTAKING_ANSWERS;
        call->pace->has_overtaken = true;
    } else if (tool->overtakes > 0) {
        tool->overtakes--;
    } else {
        weigh_evidence(call, latency_ms, now_ms);
        learn_cost(call, latency_ms, now_ms);
    }
}

static void stop_awaiting(struct paced_call *call)
{
    call->pace->awaited -= call->state == PACED_AWAITED;
    call->tool->awaited -= call->state == PACED_AWAITED;
}

void pace_overdue(struct paced_call *call, uint64_t now_ms)
{
    if (call->state != PACED_AWAITED)
        return;
    stop_awaiting(call);
    call->state = PACED_OVERDUE;
    if (call->deadline_ms == 0 || now_ms < call->deadline_ms)
        return;
    struct pace *pace = call->pace;
    struct tool_pace *tool = call->tool;
    double waited_ms = between(call->sent_ms, now_ms);
    tool->timeouts++;
    if (call->number < pace->answered)
        return;
    /* Earlier calls were answered while it waited, and no later one: it timed out in a backlog. */
    bool line_moved = pace->answer_ms > call->sent_ms;
    if (line_moved && tool->samples > 0 && tool->overtakes == 0 &&
        waited_ms >= 1.5 * tool->fastest_ms) {
        tool->has_shown_backlog = true;
        pace->evidence += pace->evidence < EVIDENCE_MAX;
    }
    pace->is_confirmed |= pace->evidence >= EVIDENCE_ENOUGH;
    /* If it is cancelled, no answer will come to show that the upstream has slowed down. */
    if (!line_moved)
        tool->cost_ms =
            MAX(tool->cost_ms, 2 * MIN(tool->cost_ms, waited_ms / (double)(call->ahead + 1)));
}

void pace_leave(struct paced_call *call, bool is_answered, uint64_t now_ms)
{
    if (call->state == PACED_OUTSIDE)
        return;
    if (is_answered)
        learn(call, now_ms);
    stop_awaiting(call);
    call->state = PACED_OUTSIDE;
    TAILQ_REMOVE(&call->pace->sent, call, entry);
    call->pace->outstanding--;
    call->pace->departures++;
}
