/* The built-in functions. Private to this folder. */
#pragma once

#include "query/syntax_tree.h"

/* Sets the function of a NODE_CALL. An unknown name or a wrong number of arguments is an error. */
void functions_resolve(struct node *call, struct query_error *error);
