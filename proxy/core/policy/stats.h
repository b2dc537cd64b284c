/* What is counted for each endpoint, since the start. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/incident.h"
#include "base/key.h"

enum outcome { OUTCOME_HIT, OUTCOME_MISS, OUTCOME_JOINED, OUTCOME_STALE, OUTCOME_BYPASS };
#define OUTCOME_COUNT (OUTCOME_BYPASS + 1)

const char *outcome_name(enum outcome outcome);

static inline bool outcome_is_from_cache(enum outcome outcome)
{
    return outcome == OUTCOME_HIT || outcome == OUTCOME_STALE;
}

#define LATENCY_BOUNDS 14
extern const uint64_t latency_bounds_us[LATENCY_BOUNDS];

struct histogram {
    uint64_t buckets[LATENCY_BOUNDS + 1]; /* not cumulative; the last has no bound */
    uint64_t count, sum_us;
};

void histogram_add(struct histogram *histogram, uint64_t us);

/* How often each reason of docs/caching.md was given. The unused places are at the end. */
struct reasons {
    struct {
        const char *token; /* a constant */
        uint64_t count;
    } items[16];
};

void reasons_add(struct reasons *reasons, const char *token); /* accepts NULL */

/* What a tool's last failure is put down to, which decides what else than its success ends it. */
enum failure_cause {
    CAUSE_TOOL,      /* nothing */
    CAUSE_NO_ANSWER, /* a new child or connection */
    CAUSE_OUTAGE,    /* any good answer from the upstream, once it is healthy */
};

struct stats {
    struct histogram calls[OUTCOME_COUNT]; /* from the call's arrival to its answer */
    uint64_t failures;                     /* calls that were answered with one */
    uint64_t tokens;                       /* of all envelopes sent */
    uint64_t original_tokens;              /* what the upstream's own answers would have cost */
    uint64_t saved_ms;                     /* upstream time that callers did not wait for again */
    uint64_t upstream_calls, upstream_failures, upstream_timeouts;
    uint64_t repeats; /* uncached calls with the arguments of one of the last few */
    uint64_t recent[32];

    uint64_t stale_if_error;     /* the stale answers that took the place of a failure */
    uint64_t refreshes;          /* upstream calls for which no caller waited */
    uint64_t answers, answer_ms; /* upstream calls in which the tool worked, and their time */
    struct reasons missed, not_stored;

    uint64_t is_failing; /* 1 from a failure or a suspect answer of the upstream until it ends */
    enum failure_cause cause;
    int last_code; /* of the last failure; 0 if that was a suspect answer */
    struct incident last_failure;
};

void stats_note_failure(struct stats *stats, int code, struct span message);

/* Calls that failed, to tools that the upstream does not list. */
struct unknown_calls {
    uint64_t count;
    struct incident latest[5]; /* different names, the newest first */
};

void stats_note_unknown(struct unknown_calls *unknown, struct span name);

void stats_note_uncached(struct stats *stats, const struct key *key);
