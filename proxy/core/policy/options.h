/* What a caller may set for one call. {0} sets nothing. */
#pragma once

#include <stdint.h>

#include "normalize/view/view.h"

struct call_options {
    bool has_model, has_max_tokens, has_format;
    enum model model;
    uint64_t max_tokens;
    enum view_format format;
    bool raw;          /* the format is the upstream's own */
    struct span query; /* borrowed; or absent */
    bool refresh;
};

/* Sets model_type, max_tokens, format, query or refresh from plain text, which for a query must
 * last as long as the options. If it cannot, `why` gains the reason. */
bool call_option_set(struct call_options *options, struct span name, struct span value,
                     struct buf *why);
