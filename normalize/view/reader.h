/*
 * Steps through a part of an answer from any offset. Private to this folder.
 *
 * A page starts in the middle of a value, at an offset that came from outside, so unlike js_walk a
 * reader knows no end in advance and checks all that it returns.
 */
#pragma once

#include "json/json.h"

struct extent {
    struct span value;
    size_t count; /* of characters, elements or members; 0 until asked for */
    size_t lines; /* of a string, if it has more than one. A line break at its end starts none */
};

struct reader {
    const char *end;
    bool invalid; /* something was not JSON */
    /* Fitting a budget takes several tries, and each would scan the same large values again. */
    struct extent large[61];
};

struct item {
    struct span name; /* absent in an array */
    struct span value;
};

/* Whether the string, array or object ends at `at`. */
bool reader_at_end(const struct reader *r, enum js_type type, const char *at);

/* Reads the element or member at *at, and moves to the next. False at the end. */
bool reader_next(struct reader *r, enum js_type type, const char **at, struct item *item);

/* Whether a character of that many bytes is a line feed. */
static inline bool is_line_feed(const char *at, size_t length)
{
    return *at == '\\' && (at[1] == 'n' || (length == 6 && strncasecmp(at, "\\u000a", 6) == 0));
}

/* Counts what a valid string, array or object holds. */
struct extent reader_measure(struct reader *r, struct span value);
