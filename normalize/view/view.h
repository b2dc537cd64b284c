/*
 * A view is an answer as one caller gets it: an envelope, counted for a model, cut to a budget,
 * in JSON or Markdown. Pure functions, safe on any thread.
 */
#pragma once

#include <stdint.h>

#include "normalize/answer.h"
#include "normalize/view/tokens.h"

/* Says where the rest of a cut is, in a few bytes that mean nothing outside this folder. */
#define VIEW_PLACE_MAX 48

/* How much longer than its place a cursor may be before encoding. Minimum budgets allow for it. */
#define VIEW_CURSOR_EXTRA 25

struct render_options {
    struct span endpoint; /* any bytes */
    uint64_t timestamp_ms, execution_time_ms;
    bool stale;
    bool with_blocks; /* put the answer's non-text blocks in meta.content */
    bool markdown;
    struct counter counter;
    size_t max_tokens; /* 0: no limit */

    /*
     * Appends the cursor for a place: base64url without padding, and the same each time it is
     * asked. NULL if the answer is not stored, and each cut then says that its rest is gone.
     */
    void (*write_cursor)(void *context, struct span place, struct buf *out);
    void *context;
};

struct view {
    struct buf text; /* owned: the envelope as compact JSON, or as Markdown */
    size_t tokens;
    bool truncated;
    size_t payload_at; /* where `text` holds the answer's payload whole and unchanged, or 0 */
    size_t minimum;    /* after VIEW_BUDGET_TOO_SMALL: the least max_tokens that would do */
};

enum view_status { VIEW_OK, VIEW_BUDGET_TOO_SMALL, VIEW_BAD_PLACE };

/*
 * Sets all of `out`, whose text is empty unless the status is VIEW_OK. A budget that is accepted
 * here also holds every later run.
 */
enum view_status view_render(struct view *out, const struct answer *answer,
                             const struct render_options *options);

/*
 * The next run of a cut, where `place` is one that a view of this same answer gave. Any other place
 * gives VIEW_BAD_PLACE or some other stretch of the answer. A place holds no budget, model or
 * format: those travel in the cursor.
 */
enum view_status view_render_run(struct view *out, const struct answer *answer, struct span place,
                                 const struct render_options *options);
