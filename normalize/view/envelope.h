/* What one view shows, and the two ways to write it down. Private to this folder. */
#pragma once

#include "normalize/view/view.h"

/* The spans of an answer that can be large, and so can be cut. */
enum part { PART_PAYLOAD, PART_UPSTREAM, PART_TEXT, PART_CONTENT, PART_COUNT };

struct envelope {
    const struct view_options *options;
    int code;
    enum answer_format format;
    size_t result_size;
    struct span parts[PART_COUNT]; /* compact JSON, or absent */
    struct span omitted;           /* the cuts in the payload: JSON objects between commas */
    struct span omitted_meta;      /* the cuts in the other parts */
};

static inline bool envelope_is_cut(const struct envelope *e)
{
    return e->omitted.n + e->omitted_meta.n > 0;
}

/* The name of a part within `meta`. */
const char *part_name(enum part part);

const char *format_name(enum answer_format format);
void add_timestamp(struct buf *out, uint64_t ms);

/* Each replaces what `out` held, and sets its `tokens`. */
void envelope_write_json(struct view *out, const struct envelope *e);
void envelope_write_markdown(struct view *out, const struct envelope *e);

/*
 * A text that states its own count is first written with 0 for each such number. This gives the
 * weight of that text once one 0 has become `number`. Digits are pieces of their own.
 */
uint64_t weight_with_number(const struct counter *counter, uint64_t weight, size_t number);

/* Numbers only grow as they are put in, so they settle well within this many rounds. */
#define SETTLE_ROUNDS 8
