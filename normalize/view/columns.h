/*
 * The `data` of format = compact: an array of like objects is written as columns and rows where
 * that is shorter. Private to this folder.
 *
 *     [{"id":1,"unit":"g","n":5},{"id":2,"unit":"g","n":7}]
 *     {"$columns":["id",{"unit":"g"},"n"],"$rows":[[1,5],[2,7]]}
 *
 * A column that has the same value in every row states it once, and has no cell in the rows. A
 * member of the data that is named $columns, $$columns and so on gets one more $, so that no data
 * can be taken for a table. docs/budgets.md gives the rules for expanding, which restore each byte.
 */
#pragma once

#include "base/buf.h"

/* Appends compact JSON in that form. */
void columns_write(struct buf *out, struct span json);
