/*
 * Exact decimal arithmetic, within the limits of number.h. Private to this folder.
 *
 * Results are written without an exponent and without trailing zeros. Only a quotient that never
 * ends is inexact: it is cut toward zero after QUOTIENT_DIGITS decimal places, or after that many
 * significant digits if it is below 0.1.
 */
#pragma once

#include "query/query_value.h"

#define QUOTIENT_DIGITS 16

enum operation { OP_ADD, OP_SUBTRACT, OP_MULTIPLY, OP_DIVIDE, OP_FLOOR_DIVIDE, OP_MODULO };

/* The operands are numbers. */
struct value arithmetic_apply(struct evaluation *e, enum operation op, struct value a,
                              struct value b);
struct value arithmetic_negate(struct evaluation *e, struct value number);

/* Adds up an array, and fails if it holds anything but numbers. `function` is for that message. */
struct value arithmetic_sum(struct evaluation *e, struct value array, const char *function);
