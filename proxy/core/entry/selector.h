/*
 * A selector is a query or a search over an answer's data. Its result is an answer in its own
 * right, with its own id, and is rendered, cut and read on like any other.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include "proxy/core/entry/cached_response.h"

/*
 * As cached_response_render(), which is all that it does for SELECT_NOTHING and an ordinary
 * position. The result of a query or a search gets an id of its own and includes its answer. If it
 * is cut, its cursors name that id, so the caller must store it before sending it.
 */
void selector_render(struct cached_response *out, const struct cached_response *source,
                     const struct view_request *how);

/* Whether a cursor with this position leads to a whole answer, and not to a page. */
bool selector_is_whole(struct span position);
