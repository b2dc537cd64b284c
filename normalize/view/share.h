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

struct offer {
    enum js_type type;
    const char *first;   /* the first item */
    size_t room;         /* for the items and all their cuts */
    size_t members_room; /* an object keeps every member if, cut to nothing, they fit in this */
    size_t path_size;    /* of the pointer to the array or object */
    bool frugal;         /* cut all but tiny values */
    bool progress;       /* show one item even without room */
};

struct share {
    size_t count; /* of items to show */
    size_t level; /* the room of each, beyond its least size */
};

/* The size below which cutting this item's value saves nothing. */
size_t share_least(const struct offer *offer, struct item item);

/* What is left of the room once the array, object or string has paid for a cut of its own. */
size_t share_spare(const struct offer *offer);

/* The highest level at which all `wants`, each held to that level, fit in the room. Sorts them. */
size_t share_level(size_t *wants, size_t count, size_t room);

struct share share_out(struct reader *r, const struct offer *offer);
