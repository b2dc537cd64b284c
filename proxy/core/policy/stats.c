#include "proxy/core/policy/stats.h"

const uint64_t latency_bounds_us[LATENCY_BOUNDS] = {
    25,    100,    250,    1000,    5000,    10000,    25000,
    50000, 100000, 250000, 1000000, 2500000, 10000000, 60000000,
};

const char *outcome_name(enum outcome outcome)
{
    static const char *const names[OUTCOME_COUNT] = {"hit", "miss", "joined", "stale", "bypass"};
    return names[outcome];
}

void histogram_add(struct histogram *histogram, uint64_t us)
{
    size_t i = 0;
    while (i < LATENCY_BOUNDS && us > latency_bounds_us[i])
        i++;
    histogram->buckets[i]++;
    histogram->count++;
    histogram->sum_us += us;
}

void reasons_add(struct reasons *reasons, const char *token)
{
    for (size_t i = 0; token != NULL && i < COUNT(reasons->items); i++) {
        if (reasons->items[i].token == NULL || strcmp(reasons->items[i].token, token) == 0) {
            reasons->items[i].token = token;
            reasons->items[i].count++;
            return;
        }
    }
}

void stats_note_failure(struct stats *stats, int code, struct span message)
{
    stats->last_code = code;
    incident_note(&stats->last_failure, message);
}

void stats_note_unknown(struct unknown_calls *unknown, struct span name)
{
    struct incident call;
    incident_note(&call, name);
    size_t replaced = 0;
    while (replaced < COUNT(unknown->latest) - 1 &&
           strcmp(unknown->latest[replaced].text, call.text) != 0)
        replaced++;
    memmove(unknown->latest + 1, unknown->latest, replaced * sizeof call);
    unknown->latest[0] = call;
    unknown->count++;
}

void stats_note_uncached(struct stats *stats, const struct key *key)
{
    uint64_t print;
    memcpy(&print, key->bytes, sizeof print);
    for (size_t i = 0; i < COUNT(stats->recent); i++) {
        if (stats->recent[i] == print) {
            stats->repeats++;
            return;
        }
    }
    memmove(stats->recent + 1, stats->recent, sizeof stats->recent - sizeof print);
    stats->recent[0] = print;
}
