/*
 * An answer is an upstream response in normalized form, from which view/view.h renders envelopes.
 * Every span holds strict, compact JSON, and is absent where it does not apply.
 */
#pragma once

#include "base/span.h"

/* Deeper JSON is kept as text. This leaves room below JS_DEPTH_MAX for what encloses the data. */
#define DATA_DEPTH_MAX 400

/* Ends a block that the upstream did not send: it holds a file that was a string of the answer. */
#define MOVED_FILE_ENDING ",\"_meta\":{\"ergo-mcp-proxy/moved\":true}}"

/* With the number of a block, from 1, and "]", this stands for that block's base64. */
#define ATTACHMENT_OPENING "[attachment "

/* These numbers are stored. FORMAT_LINES is the result of grep: a string that is a text. */
enum answer_format { FORMAT_JSON, FORMAT_MARKDOWN, FORMAT_TEXT, FORMAT_MIXED, FORMAT_LINES };

struct answer {
    int code; /* error.code, or 0 for a success */
    enum answer_format format;
    struct span payload;  /* `data`, or the whole `error` object */
    struct span upstream; /* meta.upstream: the metadata of an envelope that was unwrapped */
    struct span text;     /* meta.text: text that says something other than structuredContent */
    struct span blocks;   /* the array of MCP content blocks that are not text */
    struct span layout;   /* meta.layout: the order of all blocks, and what marks the text ones */
};
