/* From the text of a query to its syntax tree. Private to this folder. */
#pragma once

#include "query/syntax_tree.h"

#define QUERY_LENGTH_MAX 8192 /* bytes */
#define QUERY_DEPTH_MAX 256

/* `tree` starts as {0}, and must be freed whether or not this succeeds. `variables` is as for
 * query_new_with(). */
bool parser_parse(struct syntax_tree *tree, struct span text, struct span variables,
                  struct query_error *error);
void parser_free_tree(struct syntax_tree *tree);
