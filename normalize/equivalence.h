/* Whether a result's text only repeats its structuredContent. */
#pragma once

#include "base/span.h"

/*
 * Whether `text` is the string `value`, or JSON with the same meaning. Servers write the two with
 * different encoders, so member order, escapes and the spelling of numbers do not count.
 * `value` is compact JSON.
 */
bool text_is_equivalent(struct span text, struct span value);

/* Whether `text` is some string within `value`, or is JSON equivalent to one of its members. */
bool text_repeats_part(struct span text, struct span value);
