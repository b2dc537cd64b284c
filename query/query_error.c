#include "query/query_error.h"

#include <stdio.h>

const char *query_error_name(enum query_error_kind kind)
{
    static const char *const names[] = {
        [QUERY_OK] = "none",
        [QUERY_SYNTAX] = "syntax",
        [QUERY_INVALID_TYPE] = "invalid-type",
        [QUERY_INVALID_ARITY] = "invalid-arity",
        [QUERY_INVALID_VALUE] = "invalid-value",
        [QUERY_UNKNOWN_FUNCTION] = "unknown-function",
        [QUERY_UNDEFINED_VARIABLE] = "undefined-variable",
        [QUERY_LIMIT] = "limit",
    };
    return names[kind];
}

void query_error_describe(struct buf *out, const struct query_error *error)
{
    buf_printf(out, "%s at position %zu: %s", query_error_name(error->kind), error->position,
               error->message);
}

void query_error_set(struct query_error *error, enum query_error_kind kind, size_t position,
                     const char *format, ...)
{
    if (error->kind != QUERY_OK)
        return;
    error->kind = kind;
    error->position = position;
    va_list args;
    va_start(args, format);
    vsnprintf(error->message, sizeof error->message, format, args);
    va_end(args);
}

void query_result_free(struct query_result *result)
{
    buf_free(&result->json);
    buf_free(&result->hint);
}
