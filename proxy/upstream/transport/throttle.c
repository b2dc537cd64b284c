#include "proxy/upstream/transport/throttle.h"

#include <ctype.h>
#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

#include "config/redact.h"
#include "proxy/loop/timer.h"

/* A burst of 200 lines, which holds a long traceback, and then 20 a second. */
enum { LINE_COST_MS = 50, BURST_MS = 200 * LINE_COST_MS, REPORT_AFTER_MS = 1000 };

enum { SEEN_MAX = 512 };

static void report(void *context)
{
    struct throttle *throttle = context;
    if (throttle->dropped_lines > 0)
        log_at(throttle->level, "%s: dropped %" PRIu64 " lines (%" PRIu64 " bytes) from the log",
               throttle->label, throttle->dropped_lines, throttle->dropped_bytes);
    throttle->dropped_lines = throttle->dropped_bytes = 0;
}

static void drop(struct throttle *throttle, size_t size)
{
    if (throttle->report == NULL)
        throttle->report = timer_new(report, throttle);
    if (throttle->dropped_lines++ == 0)
        timer_start(throttle->report, REPORT_AFTER_MS);
    throttle->dropped_bytes += size;
}

static void write_line(const struct throttle *throttle, enum log_level level, struct span text,
                       size_t size)
{
    text.n = text.n < THROTTLE_LINE_MAX ? text.n : THROTTLE_LINE_MAX;
    struct buf line = {0};
    redact(&line, text, size > text.n, throttle->secrets);
    if (size > text.n)
        log_at(level, "%s: %.*s... (%zu more bytes dropped)", throttle->label, SPAN_ARG(line),
               size - text.n);
    else
        log_at(level, "%s: %.*s", throttle->label, SPAN_ARG(line));
    buf_free(&line);
}

void throttle_log(struct throttle *throttle, struct span text, size_t size)
{
    uint64_t now = loop_now_ms();
    if (throttle->busy_until_ms >= now + BURST_MS) {
        drop(throttle, size);
        return;
    }
    throttle->busy_until_ms =
        (throttle->busy_until_ms > now ? throttle->busy_until_ms : now) + LINE_COST_MS;
    write_line(throttle, throttle->level, text, size);
}

/* Leaves out each word with a digit in it: a time, a count or an id. */
static uint64_t kind_of(struct span text)
{
    uint64_t hash = 0;
    for (size_t at = 0, end; at < text.n; at = end + 1) {
        bool has_digit = false;
        for (end = at; end < text.n && isalnum((unsigned char)text.p[end]); end++)
            has_digit |= isdigit((unsigned char)text.p[end]) != 0;
        if (!has_digit && end > at)
            hash = XXH3_64bits_withSeed(text.p + at, end - at, hash);
    }
    return hash;
}

void throttle_log_new(struct throttle *throttle, struct span text, size_t size)
{
    uint64_t kind = kind_of((struct span){text.p, MIN(text.n, THROTTLE_LINE_MAX)});
    if (throttle->seen == NULL)
        throttle->seen = xcalloc(SEEN_MAX, sizeof *throttle->seen);
    for (size_t i = 0; i < MIN(throttle->seen_count, SEEN_MAX); i++) {
        if (throttle->seen[i] == kind) {
            write_line(throttle, LEVEL_DEBUG, text, size);
            return;
        }
    }
    throttle->seen[throttle->seen_count++ % SEEN_MAX] = kind;
    throttle_log(throttle, text, size);
}

void throttle_free(struct throttle *throttle)
{
    report(throttle);
    timer_free(throttle->report);
    throttle->report = NULL;
    free(throttle->seen);
}
