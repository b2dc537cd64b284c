/*
 * Holds an untouched result to a budget (normalize = auto). A result that fits is sent as it came.
 * One that does not becomes a cut envelope in `content`, with its cursors, beside as much of
 * structuredContent as the envelope shows, kept within the tool's outputSchema. The
 * result of a query takes the place of that envelope, where the tool's own result has to stay
 * valid.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include "proxy/core/entry/cached_response.h"
#include "proxy/core/policy/policy.h"

/* Whether the response's head alone shows that the result is within the view's budget. */
bool untouched_is_known_to_fit(const struct cached_response *response, struct view_options view);

/* As selector_render(), for an MCP client. `out` is untouched unless the budget is too small or
 * the query fails. */
void untouched_render(struct cached_response *out, const struct cached_response *source,
                      const struct view_request *how, const struct policy *policy);
