/*
 * A view is an answer as one caller gets it: an envelope, counted for a model, cut to a budget,
 * in one of three formats. Pure functions, safe on any thread.
 */
#pragma once

#include "normalize/answer.h"
#include "normalize/view/render.h"

#define VIEW_FORMAT_NAMES "json, compact or markdown"

/* Finds a format by its name, in any letter case. */
bool view_format_find(struct span name, enum view_format *format);

enum view_status { VIEW_OK, VIEW_BUDGET_TOO_SMALL, VIEW_BAD_PLACE };

/*
 * Sets all of `out`, whose text is empty unless the status is VIEW_OK. A budget that is accepted
 * here also holds every later page.
 */
enum view_status view_render(struct view *out, const struct answer *answer,
                             const struct render_options *options);

/*
 * The next page of a value that was cut. `position` is one that a view of this same answer
 * gave; any other gives VIEW_BAD_PLACE or some other part of the answer. A position holds no
 * budget, model or format: those travel in the cursor.
 */
enum view_status view_render_run(struct view *out, const struct answer *answer,
                                 struct span position, const struct render_options *options);

/*
 * Appends, as a JSON object, the members of `meta` that a compact view leaves out. It is short and
 * all printable ASCII, so that it can travel in a header.
 */
void view_write_left_out(struct buf *out, const struct view *view, const struct answer *answer,
                         const struct render_options *options);
