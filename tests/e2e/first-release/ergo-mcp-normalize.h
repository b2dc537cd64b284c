/*
 * Turns a tool's response into the envelope of ergo-mcp-proxy.
 *
 *     cc program.c $(pkg-config --cflags --libs ergo-mcp-normalize)
 *
 * The functions do no I/O, read no clock and keep no state, so any thread may call them. They abort
 * if memory runs out: bound the size of what you pass in.
 */
#ifndef ERGO_MCP_NORMALIZE_H
#define ERGO_MCP_NORMALIZE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum ergo_mcp_flag {
    ERGO_MCP_WRAP = 1,             /* keep text whole in `_text` */
    ERGO_MCP_NO_DETECT_ERRORS = 2, /* do not look for failures that claim success */
    ERGO_MCP_MARKDOWN = 4          /* write the envelope as Markdown, not as JSON */
};

/* Zero is the default of each member, and a null pointer stands for all defaults. */
struct ergo_mcp_options {
    const char *endpoint;           /* meta.endpoint */
    uint64_t timestamp_ms;          /* meta.timestamp, in milliseconds since 1970 */
    uint64_t execution_time_ms;     /* meta.execution_time_ms */
    const char *model_type;         /* whose tokens are counted; "claude" by default */
    size_t max_tokens;              /* cut the envelope to this budget; 0 is no limit */
    const char *const *error_match; /* PCRE patterns that mark a failure; ends with NULL */
    unsigned flags;                 /* any of enum ergo_mcp_flag, ORed */
};

struct ergo_mcp_envelope {
    char *text;    /* UTF-8, ending in NUL. Unless the status is ERGO_MCP_OK: what was wrong */
    size_t size;   /* of `text`, without the NUL */
    size_t tokens; /* meta.token_estimate */
    int code;      /* error.code, or 0 if the response is a success */
};

/* A response that reports a failure is still ERGO_MCP_OK: it gives an envelope. */
enum ergo_mcp_status {
    ERGO_MCP_OK,
    ERGO_MCP_BAD_OPTION, /* an unknown model or flag, a bad pattern, or too small a budget */
    ERGO_MCP_BAD_RESULT  /* ergo_mcp_normalize_result() was given no JSON object */
};

/*
 * Reads a response body, which may be any bytes, with the HTTP status that came with it (200 if
 * there was none). Sets `out` whatever it returns; release it with ergo_mcp_envelope_free().
 */
enum ergo_mcp_status ergo_mcp_normalize(struct ergo_mcp_envelope *out, const char *body,
                                        size_t size, int http_status,
                                        const struct ergo_mcp_options *options);

/* The same for the `result` of an MCP tools/call. Blocks that are not text go to meta.content. */
enum ergo_mcp_status ergo_mcp_normalize_result(struct ergo_mcp_envelope *out, const char *result,
                                               size_t size, const struct ergo_mcp_options *options);

/* Frees `text` and clears the envelope, so a second call does nothing. */
void ergo_mcp_envelope_free(struct ergo_mcp_envelope *envelope);

/* The version of the library that is loaded, such as "0.1.0". */
const char *ergo_mcp_version(void);

#ifdef __cplusplus
}
#endif

#endif
