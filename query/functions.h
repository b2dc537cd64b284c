/* The built-in functions. Private to this folder. */
#pragma once

#include "query/syntax_tree.h"

/* Sets the function of a NODE_CALL. An unknown name or a wrong number of arguments is an error. */
void functions_resolve(struct node *call, struct query_error *error);

/* evaluate.c: applies an &expression to one value. */
struct value evaluate_reference(struct evaluation *e, struct value reference, struct value current);

/* These have files of their own; functions.c has their signatures. */
typedef struct value builtin(struct evaluation *e, struct call_arguments a);

/* array_functions.c */
builtin builtin_from_items, builtin_group_by, builtin_items, builtin_keys, builtin_map, builtin_max,
    builtin_merge, builtin_min, builtin_sort, builtin_values, builtin_zip;

/* string_functions.c */
builtin builtin_ends_with, builtin_find_first, builtin_find_last, builtin_join, builtin_lower,
    builtin_pad_left, builtin_pad_right, builtin_replace, builtin_split, builtin_starts_with,
    builtin_trim, builtin_trim_left, builtin_trim_right, builtin_upper;
