/* Equality and order of values, and what is built on sorting. Private to this folder. */
#pragma once

#include "query/query_value.h"

/* Numbers are equal by value, and objects whatever the order of their members. */
bool compare_equal(struct evaluation *e, struct value a, struct value b);

/* Two numbers by value, or two strings by code point. Below, at or above zero, as strcmp(). */
int compare_order(struct evaluation *e, struct value a, struct value b);

struct sort_key {
    const char *bytes; /* a number's JSON, or a string's text */
    uint32_t n, index;
    int64_t rank; /* of a number: it settles most comparisons */
};

/* Sorts every `stride`th of the values, which are all numbers or all strings, and keeps the order
 * of equal ones. Returns `count` keys with the index that each had, or NULL after an error. */
const struct sort_key *compare_sort(struct evaluation *e, const struct value *values, size_t count,
                                    size_t stride);

/* What compare_merge_names() makes of a name that comes more than once. */
enum repeated { REPEATED_KEEP_LAST, REPEATED_COLLECT };

/* The object with each name once, where it first came. REPEATED_COLLECT makes every value an array
 * of all that the name had. */
struct value compare_merge_names(struct evaluation *e, struct value object, enum repeated repeated);
