/*
 * JSON as people keep it in settings: with comments, trailing commas and a byte-order mark.
 *
 * Reading makes a copy in which those are spaces. That is plain JSON with every value at its old
 * offset, so json.h can walk it, and a span of it names the bytes to change in the text. Edits are
 * collected and applied together; they must not overlap. All other bytes stay as they are.
 */
#pragma once

#include "json/json.h"

struct jsonc {
    struct span text; /* borrowed */
    char *plain;
    struct span root; /* in `plain`, as are all spans that the functions below take */
    struct edit *edits;
    size_t edit_count;
};

/* On a mistake returns false, and adds "LINE: cause" to `why`. Free the document either way. */
bool jsonc_read(struct jsonc *doc, struct span text, struct buf *why);
void jsonc_free(struct jsonc *doc);

/* Writes the text with its edits. */
void jsonc_write(const struct jsonc *doc, struct buf *out);

/* An empty `old` inserts. Insertions at one place keep their order. */
void jsonc_replace(struct jsonc *doc, struct span old, struct span new);

/* A member, from its name to the end of its value. */
struct member {
    struct span name, value;
};

/* The first member of that name; its spans are absent if there is none. */
struct member jsonc_member(struct span object, const char *name);

/* Adds "name": value after a member, on a line of its own if that member has one. */
void jsonc_add_member(struct jsonc *doc, struct member after, const char *name, struct span value);

/* Removes a member of an object in which `kept` stays. It undoes jsonc_add_member(). */
void jsonc_remove_member(struct jsonc *doc, struct member member, struct member kept);

/* Puts items, with commas between them, at the start of an array or object. */
void jsonc_prepend(struct jsonc *doc, struct span container, struct span items);

/* Removes an item that is not the last, with its comma. Comments stay. */
void jsonc_remove_item(struct jsonc *doc, struct span item);

/*
 * Undoes jsonc_prepend() for the first `count` items of a member's value. If they are all that it
 * holds, and jsonc_prepend() did not put them into an empty one, it removes the whole member
 * instead and returns false.
 */
bool jsonc_remove_first(struct jsonc *doc, struct member member, size_t count, struct member kept);
