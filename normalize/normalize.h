/* From a response to an answer. Pure functions, safe on any thread. */
#pragma once

#include "base/buf.h"
#include "normalize/answer.h"
#include "normalize/pattern.h"
#include "normalize/tool_traits.h"

/* Which texts, other than JSON, stay byte for byte although they could be read as records. */
enum text_keeping {
    KEEP_NOTHING,
    KEEP_DOCUMENTS, /* paragraphs under headings, and numbered steps */
    KEEP_ALL_TEXT,  /* for a server to which a text may be written back */
};

struct normalize_rules {
    enum text_keeping keep;
    bool wrap;     /* keep text whole in `_text` */
    bool verbatim; /* the data is structuredContent exactly as it came, or else as for `wrap` */
    bool detect_errors;      /* look for failures that are reported as successes */
    struct tool_traits tool; /* all false if the tool is not known */
    struct patterns error_match, no_cache_match;
    bool ignore_marks; /* an error_match with a mark, as in (*:404), does not give the code */
};

struct normalized {
    struct answer answer; /* its spans point into `storage`, never into the response */
    bool no_cache;        /* no_cache_match matched, or a pattern ran into the match limit */
    bool no_store; /* a success that may be a failure, such as a job with "status":"failed" */
    struct buf storage;
};

/* Reads a response body, which may be any bytes, with the HTTP status that came with it. */
void normalize_body(struct normalized *out, struct span body, int status,
                    const struct normalize_rules *rules);

/* Reads the result of an MCP tools/call: an object that passed JS_LENIENT | JS_ANY_DEPTH. */
void normalize_result(struct normalized *out, struct span result,
                      const struct normalize_rules *rules);

/* Reads a JSON-RPC error object as a failure, for callers that can only be sent an envelope. */
void normalize_rpc_error(struct normalized *out, struct span error);

/* Makes an error that comes from the proxy itself. */
void normalize_failure(struct normalized *out, int code, struct span message);

void normalized_free(struct normalized *normalized);
