/* JSON numbers, read and compared as the decimals that they spell. Private to this folder. */
#pragma once

#include "query/query_value.h"

/* Arithmetic refuses an operand with a larger exponent, and any number with more digits. */
#define NUMBER_EXPONENT_MAX 10000
#define NUMBER_DIGITS_MAX 100000

/* The parts of -12.50e3. */
struct number {
    bool negative;
    struct span whole, fraction;
    int64_t exponent;
};

/* An exponent of more than 18 digits fails the evaluation. */
struct number number_read(struct evaluation *e, struct span json);

/* Below, at or above zero, as strcmp(). */
int number_compare(struct evaluation *e, struct span a, struct span b);

/* An integer that sorts as the number does, except that close numbers may get the same one. */
int64_t number_rank(struct evaluation *e, struct span json);

/* False if the number has a fraction. One beyond 18 digits becomes the largest with 18. */
bool number_to_integer(struct evaluation *e, struct span json, int64_t *integer);
