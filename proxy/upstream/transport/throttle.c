#include "proxy/upstream/transport/throttle.h"

#include <inttypes.h>

#include "config/redact.h"
#include "proxy/loop/timer.h"

/* A burst of 200 lines, which holds a long traceback, and then 20 a second. */
enum { LINE_COST_MS = 50, BURST_MS = 200 * LINE_COST_MS, REPORT_AFTER_MS = 1000 };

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

void throttle_log(struct throttle *throttle, struct span text, size_t size)
{
    uint64_t now = loop_now_ms();
    if (throttle->busy_until_ms >= now + BURST_MS) {
        drop(throttle, size);
        return;
    }
    throttle->busy_until_ms =
        (throttle->busy_until_ms > now ? throttle->busy_until_ms : now) + LINE_COST_MS;
    text.n = text.n < THROTTLE_LINE_MAX ? text.n : THROTTLE_LINE_MAX;
    struct buf line = {0};
    redact(&line, text, size > text.n, throttle->secrets);
    if (size > text.n)
        log_at(throttle->level, "%s: %.*s... (%zu more bytes dropped)", throttle->label,
               SPAN_ARG(line), size - text.n);
    else
        log_at(throttle->level, "%s: %.*s", throttle->label, SPAN_ARG(line));
    buf_free(&line);
}

void throttle_free(struct throttle *throttle)
{
    report(throttle);
    timer_free(throttle->report);
    throttle->report = NULL;
}
