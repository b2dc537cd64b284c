/* The end of every call: the view that its caller wants, the statistics, and `done`. */
#pragma once

#include "proxy/core/call.h"

struct delivery {
    enum outcome outcome;
    struct view_options view;
    bool is_stored; /* so that cursors into the answer will work */
    uint64_t age_ms;
    int64_t ttl_ms;
    struct span endpoint, position; /* of a run; else absent */
};

/* The endpoint's own view, and that with the caller's options. */
struct view_options deliver_default_shape(const struct policy *policy);
struct view_options deliver_shape(const struct call *call);

/* Whether the record's own view will not do. */
bool deliver_derives(const struct call *call, const struct cached_response *response,
                     const struct delivery *delivery);

/* Each of these ends the call, now or later. A large record must have an owner to derive from. */
void deliver(struct call *call, const struct cached_response *response,
             const struct delivery *delivery);
void deliver_passed(struct call *call, const struct upstream_reply *reply, int code);
void deliver_failure(struct call *call, int code, struct span message, struct span challenge);
PRINTF(3) void deliver_refusal(struct call *call, int code, const char *format, ...);

/* Lets go of a view that is being made for the call. */
void deliver_abandon(struct call *call);
