/* What a call asks for. The modules below call.c see this, and never the call. */
#pragma once

#include "proxy/core/policy/options.h"
#include "proxy/core/policy/registry.h"
#include "proxy/upstream/upstream.h"

#define CALL_DEPTH_MAX 128

enum call_origin {
    ORIGIN_MCP,
    ORIGIN_TASK,      /* the result of an MCP task, which the upstream has already given */
    ORIGIN_REST,      /* is sent the envelope alone */
    ORIGIN_PROXY,     /* a watch's poll or our own tool list: never cut, and not counted */
    ORIGIN_KEEP_WARM, /* a refresh that no caller asked for: like theirs, but not counted as one */
};

enum cache_use {
    CACHE_NORMAL,
    CACHE_REFRESH,  /* skips the stored answer, and stores the new one */
    CACHE_BYPASS,   /* neither reads nor writes the cache, and shares no upstream call */
    CACHE_NO_STORE, /* as that, and the answer is not stored for cursors either */
};

struct request {
    /* The call's owner sets these, and keeps what they borrow until call_end(). */
    enum call_origin origin;
    enum cache_use cache_use;
    struct caller caller;
    struct client *client; /* NULL if the caller has no name */
    struct span method;    /* plain text; absent for a tool call */
    struct span name;      /* of the tool, as plain text */
    struct span arguments; /* a valid JSON object no deeper than CALL_DEPTH_MAX, or absent */
    struct span params;    /* of an MCP request, to be passed on whole; or absent */
    struct span meta;      /* its `_meta`, or absent */
    bool has_plain_meta;   /* that is known to have no members but MCP's own and ours */
    struct call_options options;
    bool quotes_beside_files; /* its client then escapes the text, which can double the tokens */
    const struct upstream_listener *listener; /* may be NULL */
    void *context;                            /* for the listener */

    /* The call's steps set these. */
    struct policy *policy; /* a reference */
    uint64_t started_us, timeout_ms;
    struct key key;
    bool has_own_key;            /* the proxy's own call with these arguments has another key */
    uint64_t state_id;           /* of the child or session whose state is in the key, or 0 */
    struct blob *sent_arguments; /* a reference to what the upstream gets in their place, or NULL */
    const struct upstream_reply *task_result; /* with ORIGIN_TASK */
};

static inline bool request_is_tool(const struct request *request)
{
    return request->method.p == NULL;
}

/* Whether it is a client's tool call, which is what the statistics count. */
static inline bool request_is_counted(const struct request *request)
{
    return request_is_tool(request) && request->origin != ORIGIN_PROXY &&
           request->origin != ORIGIN_KEEP_WARM;
}

/* Whether its owner reads only the envelope, and none of an MCP result around it. */
static inline bool request_wants_envelope(const struct request *request)
{
    return request_is_tool(request) &&
           (request->origin == ORIGIN_REST || request->origin == ORIGIN_PROXY);
}

/* The view in which an answer to this request is stored: the endpoint's own, for the kind of caller
 * that is likely to ask again. */
struct view_options request_stored_view(const struct request *request);

/* The endpoint's own view, with the caller's options applied. */
struct view_options request_view(const struct request *request);

/* False if it takes the whole answer, in the view in which that is first built. */
bool request_may_need_other_view(const struct request *request);

/* Counts the request against its client's limit. Returns 0, or the seconds until there is room. */
unsigned request_take_rate(const struct request *request, enum client_limit limit);

/* Makes a copy that outlives the call, but for the caller's session. Its params are what the
 * upstream is sent. The blob holds what it points to; request_free() releases the rest. */
struct blob *request_copy(struct request *copy, const struct request *request);
void request_free(struct request *request);
