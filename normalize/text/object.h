/*
 * An object that is still being read. Members are written as JSON when they are met, so there is no
 * tree. Only `_text` and `_items` can grow later; they are buffered and inserted at the end.
 */
#pragma once

#include "base/buf.h"

/* The member names that one object uses, so that a repeat becomes name_2 in constant time.
 * {0} is an empty set. It points into the buffer that the names were written to. */
struct name_set {
    struct name_slot *slots;
    size_t capacity, count;
    size_t previous; /* identifies the name that was written last */
};

enum name_use { NAME_NEW, NAME_SAME_AS_PREVIOUS, NAME_SAME_AS_EARLIER };

/*
 * Writes "name": to `out`, with the first suffix that makes it new. The name is escaped already.
 * `kind` is one bit, or 0. The result compares the name with earlier ones of the same kind.
 */
enum name_use name_set_write(struct name_set *names, struct buf *out, struct span name,
                             unsigned kind);

void name_set_free(struct name_set *names);

/* {0} is an empty object. */
struct object {
    struct buf members; /* without the braces */
    struct name_set names;
    size_t count;
    struct buf text, items;   /* raw lines; elements without the brackets */
    size_t text_at, items_at; /* where their values go in `members`, or 0 */
    size_t unlabelled_at;     /* where the first value starts, if a label may replace its name */
};

/* Each of these returns the buffer to which the caller then writes one value. */
struct buf *object_member(struct object *object, struct span escaped_name);
struct buf *object_key(struct object *object, struct span escaped_name, unsigned kind,
                       enum name_use *use); /* see name_set_write() */
struct buf *object_unlabelled(struct object *object, struct span name);
struct buf *object_item(struct object *object);

void object_add_line(struct object *object, struct span line);

void object_write(const struct object *object, struct buf *out);

/* Writes it as the value of a label, which takes the place of a lone _items, _table or _json. */
void object_write_labelled(const struct object *object, struct buf *out);

/* Leaves it empty. */
void object_free(struct object *object);
