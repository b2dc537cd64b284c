/* The query of a REST call: the caller's options, and arguments that a schema gives their types. */
#pragma once

#include "proxy/core/policy/options.h"

#define QUERY_PARAMETERS_MAX 1000

struct query_string {
    struct parameter {
        struct span name, value; /* within `text`; the name is absent once it is written */
    } * parameters;              /* those that are no options */
    size_t count;
    struct buf text;
};

/* These two return false after adding the reason to `why`. */

/* Decodes a query as it was sent, and sets the options that it has. */
bool query_string_read(struct query_string *query, struct span sent, struct call_options *options,
                       struct buf *why);

/* Adds the arguments to the JSON object that is open in `out`. */
bool query_string_write_members(struct query_string *query, struct span schema, struct buf *out,
                                struct buf *why);

void query_string_free(struct query_string *query);
