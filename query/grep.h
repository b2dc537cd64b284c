/*
 * Searching the text within a JSON value, line by line.
 *
 * The result is one JSON string, as `grep -n -C` would print it: "12:a match", "13-its context",
 * and "--" between runs. An array or an object is searched as `grep -r` searches files: each
 * string, number or constant in it is a text of its own, and its path comes first, as in
 * "rows[3].note:1:a match". A member whose name matches counts as a match of its first line.
 * Of a very long line, only a window around each of its first matches is shown.
 */
#pragma once

#include "query/query_error.h"

#define GREP_PATTERN_MAX 1024 /* bytes */
#define GREP_CONTEXT_MAX 100  /* lines on either side */

/* `pattern` is PCRE2's, and `json` as for query_run(). `beside` is absent, or an object to search
 * after it. Do not call this on the loop. Returns false on an error, whose position is in the
 * pattern. Free the result either way. */
bool grep_run(struct span pattern, size_t context, struct span json, struct span beside,
              struct query_result *result);
