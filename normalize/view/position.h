/* A position says where the rest of a cut value starts. Private to this folder. */
#pragma once

#include "json/json.h"

/* The spans of an answer that can be large, and so can be cut. */
enum part { PART_PAYLOAD, PART_UPSTREAM, PART_TEXT, PART_CONTENT, PART_COUNT };

/* Holds all that the next page needs, so a page never scans what comes before or after it. */
struct position {
    enum part part;
    enum js_type type; /* of what was cut: a string, an array or an object */
    size_t offset;     /* in the part, of the first character, element or member not shown */
    size_t count;      /* of those not shown */

    /* These are 0 but in a string of several lines. */
    size_t line, lines; /* the line that holds `offset`, counted from 1, and how many there are */
    size_t line_limit;  /* the most lines that the page shows, if a caller chose that */
};

static inline bool can_cut(enum js_type type)
{
    return type == JS_STRING || type == JS_ARRAY || type == JS_OBJECT;
}

/* The value of an object's only member if that is a string, as in {"_text":"…"}. Else absent. */
struct span sole_string(struct span object);

void position_write(struct buf *out, const struct position *position);

/*
 * False unless the bytes name a position within `parts`. Over MCP, meta.content is the array of
 * text resources, whose offsets follow those of all blocks. For a position there, PART_CONTENT
 * becomes the two arrays, one after the other, in `storage`.
 */
bool position_read(struct position *position, struct span bytes, struct span parts[PART_COUNT],
                   struct buf *storage);
