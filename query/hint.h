/*
 * Hints on the parts of a query that found nothing. Private to this folder.
 *
 * JMESPath gives null for a misspelled name, and projections drop nulls, so a wrong path looks
 * like an empty answer or a sum of 0. A part gets a hint if it was tried and never once succeeded:
 * a member that only some rows have is no mistake.
 */
#pragma once

#include "query/syntax_tree.h"

/* What one node met. Starts as {0}. */
struct misses {
    bool succeeded;
    size_t count;
    enum js_type type, other_type; /* of the first value that did not fit; and its counterpart */
    size_t length;                 /* of that value, if it is an array */
    struct buf names;              /* JSON strings with commas between: the members that exist */
    size_t name_count;
    bool more_names;
};

/* The node found nothing in `value`. */
void hint_note_miss(struct evaluation *e, struct misses *misses, const struct node *node,
                    struct value value);

/* The node, a comparison, was given types that it cannot compare. */
void hint_note_mismatch(struct misses *misses, enum js_type left, enum js_type right);

/* Adds a sentence to `out` if the node deserves one and there is room. Frees `misses`. */
void hint_finish(struct buf *out, struct misses *misses, const struct node *node);
