/*
 * The tables of format = compact: an array of objects is written as columns and rows where that
 * takes fewer tokens. docs/budgets.md gives the rules for expanding, which restore each byte.
 *
 *     [{"id":1,"unit":"g","by":{"name":"a","age":5}},{"id":2,"unit":"g","by":null,"tag":"x"}]
 *     {"$columns":["id",{"unit":"g"},["by",["name","age"]],["tag","optional"]],
 *      "$rows":[[1,["a",5]],[2,null,"x"]]}
 *
 * A member of the data that is named $columns, $$columns and so on gets one more $, so that no data
 * can be taken for a table. Pure functions, safe on any thread.
 */
#pragma once

#include "base/buf.h"

/* Writing: columns.c */

/* Appends compact JSON in that form. */
void columns_write(struct buf *out, struct span json);

/* How many $ the JSON string has before "columns". 0 if it is any other name. */
size_t columns_signs(struct span name);

/* Reading: columns_expand.c */

enum expansion { EXPANSION_NONE, EXPANSION_DONE, EXPANSION_TOO_LARGE };

/*
 * A model may copy a table into a call. This appends the call's arguments, a valid JSON object,
 * with a plain array in place of each value that is exactly a table. All else keeps its bytes. It
 * appends nothing unless it returns EXPANSION_DONE. Time and output are bounded by `limit` bytes,
 * and arguments that do not hold "$columns" cost one search.
 */
enum expansion columns_expand_arguments(struct buf *out, struct span arguments, size_t limit);
