/*
 * An answer is what a response says, in one shape whatever shape it came in. Envelopes are views
 * of it (view/view.h). Every span holds strict, compact JSON, and is absent where it does not
 * apply.
 */
#pragma once

#include "base/span.h"

enum answer_format { FORMAT_JSON, FORMAT_MARKDOWN, FORMAT_TEXT, FORMAT_MIXED };

struct answer {
    int code; /* error.code, or 0 for a success */
    enum answer_format format;
    struct span payload;  /* `data`, or the whole `error` object */
    struct span upstream; /* meta.upstream: the metadata of an envelope that was unwrapped */
    struct span text;     /* meta.text: text that says something other than structuredContent */
    struct span blocks;   /* the array of MCP content blocks that are not text */
};
