/* Implements what the pipeline uses of upstream.h: each call waits until the test answers it. */
#pragma once

#include "proxy/upstream/upstream.h"

#define FAKE_CALLS_MAX 4096

struct upstream_call {
    struct upstream *upstream;
    char *method, *params;
    bool is_urgent;
    const struct upstream_listener *listener;
    void (*on_reply)(void *context, const struct upstream_reply *reply);
    void *context;
};

struct upstream {
    struct upstream_call *calls[FAKE_CALLS_MAX]; /* those that wait, the oldest first */
    size_t count;
    unsigned total, cancelled;
    bool logs_trouble; /* replies say that a line matched suspect_log, among other calls */
};

/* Each of these ends upstream->calls[index]. */
void fake_result(struct upstream *upstream, size_t index, const char *result);
void fake_tool_text(struct upstream *upstream, size_t index, const char *text);
void fake_failure(struct upstream *upstream, size_t index, int status);
void fake_error(struct upstream *upstream, size_t index, int code);

/* The upstream asks the client of calls[index] for input, and the call goes on. */
void fake_ask_for_input(struct upstream *upstream, size_t index);
