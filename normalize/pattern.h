/* PCRE patterns whose matching time is bounded. Threads may share a compiled pattern. */
#pragma once

#include "base/regex.h"

struct patterns {
    struct regex **items;
    size_t count;
};

/* False if the source does not compile; the reason and the offset are then added to `why`. */
bool patterns_add(struct patterns *patterns, const char *source, struct buf *why);
void patterns_free(struct patterns *patterns); /* leaves it empty */

/*
 * MATCH_YES if any of them matches, or else MATCH_GAVE_UP if any gave up, as one does when the work
 * exceeds a multiple of the subject's length. The subject may be any bytes.
 */
enum match patterns_match(const struct patterns *patterns, struct span subject);

/* The same. A match also sets `mark` to its (*MARK:NAME), which the pattern owns, or to NULL. */
enum match patterns_match_mark(const struct patterns *patterns, struct span subject,
                               const char **mark);

/*
 * A pattern of our own, in a static variable. It is compiled at its first use, from any thread, and
 * never freed, since another thread may still be matching when the process exits.
 */
struct builtin_pattern {
    const char *source;
    struct regex *_Atomic compiled;
};

/* Searches the first BUILTIN_SUBJECT_MAX bytes of the subject. */
#define BUILTIN_SUBJECT_MAX 4096
bool builtin_matches(struct builtin_pattern *builtin, struct span subject);
