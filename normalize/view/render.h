/* The options for rendering a view (view.h), and the result. */
#pragma once

#include "normalize/view/tokens.h"

/* The most bytes in an encoded position, which says where the rest of a cut value starts. */
#define VIEW_PLACE_MAX 48

/* How much longer than its position a cursor may be before base64. Minimum budgets count it. */
#define VIEW_CURSOR_EXTRA 25

/* These numbers are stored in entries and cursors. */
enum view_format { VIEW_JSON, VIEW_MARKDOWN, VIEW_COMPACT };

struct render_options {
    struct span endpoint; /* any bytes */
    uint64_t timestamp_ms, execution_time_ms;
    bool stale;
    uint64_t age_s;      /* of a stale answer */
    bool invalidated;    /* the answer behind a cursor has been invalidated since it was given */
    const char *suspect; /* meta.suspect: why the answer may be wrong. NULL if there is no doubt */
    struct span selected, hint; /* those members of `meta`, as JSON; or absent */
    size_t matched_lines;       /* by grep; 0 for any other answer */
    bool text_as_blocks;        /* in compact, text may follow the envelope: see view.texts */
    bool with_blocks;           /* put the answer's non-text blocks in meta.content */
    enum view_format format;
    struct counter counter;
    size_t max_tokens;  /* 0: no limit */
    size_t note_tokens; /* a first view that is cut leaves these for notes that are sent with it */

    /*
     * Appends the cursor for a position: base64url without padding, and the same each time it is
     * asked. NULL if the answer is not stored, and each cut then says that the rest is lost.
     */
    void (*write_cursor)(void *context, struct span position, struct buf *out);
    void *context;
};

struct view {
    struct buf text;  /* owned: the envelope, in the format that was asked for */
    struct buf texts; /* owned: an array of strings to send as blocks after it; or empty */
    size_t tokens;    /* of the envelope, and of those strings without their escapes */
    size_t data_tokens, status_tokens; /* the parts of `tokens` in meta.token_breakdown */
    bool truncated;
    bool follows_layout;    /* the blocks are to be sent as meta.layout says, which is left out */
    size_t resource_tokens; /* of the embedded text resources that follow the envelope over MCP */
    bool holds_resources;   /* they did not fit, so meta.content has them and they do not follow */
    size_t payload_at;      /* where `text` holds the answer's payload whole and unchanged, or 0 */
    size_t minimum;         /* after VIEW_BUDGET_TOO_SMALL: the least max_tokens that would do */
};

static inline void view_free(struct view *view)
{
    buf_free(&view->text);
    buf_free(&view->texts);
}
