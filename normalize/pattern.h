/* Matching the patterns of normalize.h. Private to this folder. */
#pragma once

#include "normalize/normalize.h"

enum match { MATCH_NO, MATCH_GAVE_UP, MATCH_YES };

/* MATCH_YES if any of them matches, and else MATCH_GAVE_UP if any gave up. The subject may be any
 * bytes, and the work is bounded by a multiple of its length. */
enum match patterns_match(const struct patterns *patterns, struct span subject);

/* Whether one of our own patterns matches. It is compiled each time, so keep it off hot paths. */
bool source_matches(const char *source, struct span subject);
