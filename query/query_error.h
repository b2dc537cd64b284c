/* What a query or a search gives back: a result, or an error with its kind and position. */
#pragma once

#include "base/buf.h"

enum query_error_kind {
    QUERY_OK,
    QUERY_SYNTAX,
    QUERY_INVALID_TYPE,
    QUERY_INVALID_ARITY,
    QUERY_INVALID_VALUE,
    QUERY_UNKNOWN_FUNCTION,
    QUERY_UNDEFINED_VARIABLE,
    QUERY_LIMIT, /* ours; the others are JMESPath's */
};

struct query_error {
    enum query_error_kind kind;
    size_t position; /* in the query, in characters, from 1 */
    char message[512];
};

/* Starts as {0}. */
struct query_result {
    struct buf json; /* compact; empty after an error */
    struct buf hint; /* sentences on what was not found, with or without an error; may be empty */
    struct query_error error;
    size_t matched_lines; /* of a search */
};

/* Such as "invalid-type". */
const char *query_error_name(enum query_error_kind kind);

/* Writes "syntax at position 4: " and the message. */
void query_error_describe(struct buf *out, const struct query_error *error);

/* Records an error, unless there is one already. */
PRINTF(4)
void query_error_set(struct query_error *error, enum query_error_kind kind, size_t position,
                     const char *format, ...);

void query_result_free(struct query_result *result);

/* The most bytes that a result may have, for an input of this size. */
static inline size_t query_output_limit(size_t input)
{
    return ((size_t)16 << 20) + 2 * input;
}
