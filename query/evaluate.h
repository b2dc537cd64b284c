/* What each kind of node means. Private to this folder. */
#pragma once

#include "query/syntax_tree.h"

/* Runs the tree over the evaluation's input, and writes hints on what it did not find. */
struct value evaluate_tree(struct evaluation *e, const struct syntax_tree *tree, struct buf *hint);

/* For functions: applies an &expression to one value. */
struct value evaluate_reference(struct evaluation *e, struct value reference, struct value current);
