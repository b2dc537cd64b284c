/*
 * Which items of an array or object to show, and how much of each. Private to this folder.
 *
 * Everything here is in bytes. Tokens come in only when view.c counts the result and tries again
 * with more room or less.
 */
#pragma once

#include "normalize/view/reader.h"

/* The bytes of data that take about as many tokens as one entry of meta.omitted. */
#define CUT_BYTES 128

/* No value of this size takes more tokens than that entry, however it is spelled or escaped. */
#define TINY_BYTES 24

struct container {
    enum js_type type;
    const char *first;   /* the first item */
    size_t room;         /* for the items and all their cuts */
    size_t members_room; /* an object keeps every member if they fit in this when emptied */
    size_t path_size;    /* of the pointer to the array or object */
    bool cut_all;        /* cut all but tiny values */
    bool at_least_one;   /* show one item even without room */
};

struct share {
    size_t count; /* of items to show */
    size_t extra; /* the bytes that each may take beyond its minimum size */
};

/* The size below which cutting this item's value saves nothing. */
size_t share_min_size(const struct container *container, struct item item);

/* What is left of the room once the array, object or string has an entry in meta.omitted. */
size_t share_spare(const struct container *container);

/* Max-min fair share: the highest cap at which all `needs`, each capped, fit. Sorts `needs`. */
size_t share_equally(size_t *needs, size_t count, size_t room);

struct share share_plan(struct reader *r, const struct container *container);
