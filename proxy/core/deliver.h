/*
 * The last step of every call: it gets the view of the answer that its caller wants, and is
 * counted. These functions run no callback. They leave the call answered or, while a view is
 * rendered or a large entry is copied, waiting.
 */
#pragma once

#include "proxy/core/call.h"
#include "proxy/core/view/entry_copy.h"

struct delivery {
    enum outcome outcome;
    struct view_options view;
    const struct store *store; /* that holds the answer; if NULL, the view can have no cursors */
    uint64_t age_ms;
    int64_t ttl_ms;
    struct span endpoint, position; /* when a cursor reads on; else absent */
    struct selector selector;       /* what the call does with that cursor */

    /* May be NULL. Goes on with the call if deliver_stored() finds the entry damaged or gone. */
    void (*on_unreadable)(struct call *call, void *context);
    void *context;
};

/* The endpoint's own view, and that view with the caller's options applied. */
struct view_options deliver_default_view(const struct policy *policy);
struct view_options deliver_view(const struct call *call);

/* The caller's or else the endpoint's query over this response, if there is one to run. */
struct selector deliver_selector(const struct call *call, const struct cached_response *response);

/* Whether the caller wants another view than the one that the response holds. */
bool deliver_needs_render(const struct call *call, const struct cached_response *response,
                          const struct delivery *delivery);

/* Takes a reference to the response's owner. */
void deliver(struct call *call, const struct cached_response *response,
             const struct delivery *delivery);

/* For a call that needs a view: delivers one that has been or is being made. False if none is. */
bool deliver_shared_view(struct call *call, const struct cached_response *head,
                         const struct delivery *delivery);

/* Reads a large entry on the worker pool, and then delivers it. For a call that found neither a
 * shared view nor a copy of the entry. */
void deliver_stored(struct call *call, const struct cached_response *head,
                    const struct entry_range *range, const struct delivery *delivery);

/* Passes on a reply as it came. `code` is what the statistics count it as, or 0. */
void deliver_passed(struct call *call, const struct upstream_reply *reply, int code);

/* The call has no answer: because of the upstream (a REPLY_FAILURE), or because of us. */
void deliver_upstream_failure(struct call *call, const struct upstream_reply *failure);
void deliver_failure(struct call *call, int code, struct span message);

/* The call itself is at fault. */
PRINTF(3) void deliver_refusal(struct call *call, int code, const char *format, ...);

/* Refuses the option `query`, which does not parse, with the kind of error and its position. */
void deliver_bad_query(struct call *call);

/* Stops waiting for the view or copy that is being made for the call. */
void deliver_cancel(struct call *call);

/* The failure for an answer that the upstream has given, but for which max_memory has no room. */
struct upstream_reply deliver_dropped(const struct policy *policy);

/* Whether the response goes to the caller untouched, but may have to be cut to the view's budget.
 */
bool deliver_may_cut_untouched(const struct call *call, const struct cached_response *response,
                               struct view_options view);
