/* Writes meta.omitted and meta.omitted_meta, the lists of what was cut. Private to this folder. */
#pragma once

#include "normalize/view/position.h"
#include "normalize/view/render.h"

/* How many cuts of one view get an outline: those of the largest values. */
#define OUTLINES_MAX 16

/* The bytes that all the entries of a list may spend on describing what was cut. */
struct description_room {
    size_t outlines;
    size_t names; /* for the names of a wide object's members, if that is enough for them all */
};

/* Starts as zeros. It is filled once for each plan, and keeps the outlines between plans. */
struct omitted {
    struct span data; /* what a query with these cursors reads; absent if the cuts are not in it */
    struct buf text;
    struct buf cuts; /* of struct cut: the entries in `text` that are yet to be described */
    struct {
        const char *value;
        struct outline *outline;
    } outlines[2 * OUTLINES_MAX];
};

void omitted_begin(struct omitted *list);

/* Writes which lines are shown, as a JSON string. A `count` of 0 is a part of the first. */
void omitted_write_lines(struct buf *out, size_t first, size_t count, size_t total);

/* `path` is the inside of a JSON string. `lines` is how many lines end within what is shown. */
void omitted_add(struct omitted *list, const struct render_options *options, struct span path,
                 size_t shown, size_t lines, const struct position *rest);

/* Asks for a description in the latest entry: of `value`, whose part not shown starts at `rest`. */
void omitted_describe(struct omitted *list, struct span value, const char *rest);

/* Returns the JSON array, which is valid until the next omitted_begin(). */
struct span omitted_end(struct omitted *list, struct description_room room);

void omitted_free(struct omitted *list);

/* Adds a member's name, a JSON string, to a path. */
void omitted_extend_path(struct buf *path, struct span name);
