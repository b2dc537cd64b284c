/* PCRE2 patterns whose matching is bounded, whatever the pattern and the subject. */
#pragma once

#include <stdint.h>

#include "base/buf.h"

/* Threads may share one. */
struct regex;

struct regex_error {
    size_t offset; /* in bytes */
    char message[128];
};

/* NULL if the source is no pattern. */
struct regex *regex_new(struct span source, struct regex_error *error);
void regex_free(struct regex *regex);

/* One budget for any number of matches, on one thread. A step is one item of the pattern tried, or
 * one byte passed. REGEX_SECONDS_MAX of CPU time also ends it. */
struct regex_matcher;
#define REGEX_SECONDS_MAX 5

struct regex_matcher *regex_matcher_new(const struct regex *regex, size_t steps);
void regex_matcher_free(struct regex_matcher *matcher);

enum match { MATCH_NO, MATCH_GAVE_UP, MATCH_YES };

/* Finds the first match at or after the offset `from`. The subject may be any bytes. */
enum match regex_find(struct regex_matcher *matcher, struct span subject, size_t from,
                      struct span *found);

/* After a match: the name of the last (*MARK:NAME) on its way, or NULL. The regex owns it. */
const char *regex_mark(const struct regex_matcher *matcher);

static inline enum match regex_match(struct regex_matcher *matcher, struct span subject)
{
    return regex_find(matcher, subject, 0, &subject);
}
