/*
 * JMESPath, Community edition, over JSON spans. docs/queries.md is the contract.
 *
 * The input is never turned into a tree, so numbers and strings that pass through keep their
 * spelling. A query comes from a caller, so all that it can use is bounded: see below for its
 * size, evaluation.h for steps and memory, and number.h for numbers. A compiled query never
 * changes, and any number of threads may run it at once.
 */
#pragma once

#include "query/query_error.h"

#define QUERY_LENGTH_MAX 8192 /* bytes */
#define QUERY_DEPTH_MAX 256
#define QUERY_INPUT_MAX ((size_t)1 << 30)

struct query;

/* NULL, with the reason in `error`, if the text is no query. Unknown functions and variables, and
 * wrong numbers of arguments, are found here. */
struct query *query_new(struct span text, struct query_error *error);

/* The same, where `$NAME` is that member of the strict JSON object `variables`, which is copied. */
struct query *query_new_with(struct span text, struct span variables, struct query_error *error);
void query_free(struct query *query);

/* Whether the text is a query. If not, `why` gains the kind of error, its position and its cause,
 * unless it is NULL. */
bool query_check(struct span text, struct buf *why);

/* `json` is a value that js_parse() accepted as JS_STRICT. The time taken grows with its size, so
 * do not call this on the loop. Returns false on an error. Free the result either way. */
bool query_run(const struct query *query, struct span json, struct query_result *result);
