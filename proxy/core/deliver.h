/*
 * The last step of every call: it gets the view of the answer that its caller wants, and is
 * counted. These functions run no callback. They leave the call answered or, while a large view is
 * rendered on the worker pool, waiting.
 */
#pragma once

#include "proxy/core/call.h"

struct delivery {
    enum outcome outcome;
    struct view_options view;
    const struct store *store; /* that holds the answer; if NULL, the view can have no cursors */
    uint64_t age_ms;
    int64_t ttl_ms;
    struct span endpoint, position; /* when a cursor reads on; else absent */
};

/* The endpoint's own view, and that view with the caller's options applied. */
struct view_options deliver_default_view(const struct policy *policy);
struct view_options deliver_view(const struct call *call);

/* Whether the caller wants another view than the one that the response holds. */
bool deliver_needs_render(const struct call *call, const struct cached_response *response,
                          const struct delivery *delivery);

/* Takes a reference to the response's owner. */
void deliver(struct call *call, const struct cached_response *response,
             const struct delivery *delivery);

/* Passes on a reply as it came. `code` is what the statistics count it as, or 0. */
void deliver_passed(struct call *call, const struct upstream_reply *reply, int code);

/* The call has no answer: because of the upstream (a REPLY_FAILURE), or because of us. */
void deliver_upstream_failure(struct call *call, const struct upstream_reply *failure);
void deliver_failure(struct call *call, int code, struct span message);

/* The call itself is at fault. */
PRINTF(3) void deliver_refusal(struct call *call, int code, const char *format, ...);

/* Stops waiting for the view that is being rendered for the call. */
void deliver_cancel(struct call *call);
