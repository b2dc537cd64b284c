/* Logs what the upstream writes, within a rate bound, and says how much was left out. */
#pragma once

#include "base/log.h"
#include "config/string_list.h"

#define THROTTLE_LINE_MAX 1000

struct throttle {
    enum log_level level;
    const char *label;
    const struct strings *secrets; /* borrowed; they are blanked */

    /* Private; {0} at first. */
    uint64_t busy_until_ms, dropped_lines, dropped_bytes;
    struct timer *report;
    uint64_t *seen; /* a ring of the hashes of the latest kinds of line; made when first needed */
    size_t seen_count;
};

/* `text` is the start of a line of `size` bytes. */
void throttle_log(struct throttle *throttle, struct span text, size_t size);

/* The same, but a line that differs from an earlier one only in its numbers goes to the debug log.
 */
void throttle_log_new(struct throttle *throttle, struct span text, size_t size);

void throttle_free(struct throttle *throttle);
