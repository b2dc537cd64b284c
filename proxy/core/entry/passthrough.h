/*
 * Holds a passthrough result to a budget (normalize = auto). A result that fits is sent as it came.
 * One that does not becomes a cut envelope in `content`, with its cursors, beside as much of
 * structuredContent as the budget holds, kept within the tool's outputSchema. The result of a query
 * takes the place of that envelope, where the tool's own result has to stay valid.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include "proxy/core/entry/cached_response.h"
#include "proxy/core/policy/policy.h"

/* Takes the white space out of a text that only repeats a typed tool's structuredContent. */
void passthrough_minify(struct buf *result, const struct policy *policy);

/* Makes the response for a new answer, whose `members` are the upstream's result. */
void passthrough_build(struct cached_response *out, const struct cached_response *source,
                       const struct view_request *how, const struct policy *policy);

/* Whether the response's head alone shows that its body can be sent for this view. */
bool passthrough_is_ready(const struct cached_response *response, const struct view_options *view,
                          const struct policy *policy);

/* As selector_render(), for an MCP client. */
void passthrough_render(struct cached_response *out, const struct cached_response *source,
                        const struct view_request *how, const struct policy *policy);
