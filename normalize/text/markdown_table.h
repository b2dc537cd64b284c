/* Tables as arrays of rows. */
#pragma once

#include "normalize/text/block.h"
#include "normalize/text/member_name.h"
#include "normalize/text/object.h"

/*
 * Adds `_table` to the object. Each row repeats the names of the columns, so a long header over
 * many short rows would grow with the square of the input. Those bytes count against
 * `name_budget`. A table that exceeds it has arrays for rows, and its header once, in `_columns`.
 * False if a column is named by an identifier, which its member name alters.
 */
bool object_add_table(struct object *object, const struct block *table,
                      struct name_builder *builder, size_t *name_budget);
