/* Where the rest of a cut is. Private to this folder. */
#pragma once

#include "json/json.h"

/* The spans of an answer that can be large, and so can be cut. */
enum part { PART_PAYLOAD, PART_UPSTREAM, PART_TEXT, PART_CONTENT, PART_COUNT };

/* It holds all that the next run needs, so that no run reads what came before or comes after. */
struct place {
    enum part part;
    enum js_type type; /* of what was cut: a string, an array or an object */
    size_t offset;     /* in the part, of the first character, element or member not shown */
    size_t count;      /* of those not shown */
};

static inline bool can_cut(enum js_type type)
{
    return type == JS_STRING || type == JS_ARRAY || type == JS_OBJECT;
}

void place_write(struct buf *out, const struct place *place);

/* False unless the bytes name a place within `parts`. */
bool place_read(struct place *place, struct span bytes, const struct span parts[PART_COUNT]);
