/*
 * A call is one request from a client, or from the proxy itself: a tool call, or any other MCP
 * request. This header has only its state; pipeline.h starts and ends it.
 */
#pragma once

#include "proxy/core/policy/options.h"
#include "proxy/core/policy/registry.h"
#include "proxy/upstream/upstream.h"

#define KEY_SHORT_DIGITS 12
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

enum call_state {
    CALL_RUNNING,   /* a function of the pipeline is working on it */
    CALL_QUEUED,    /* in the startup queue */
    CALL_HASHING,   /* its key is being made in the worker pool */
    CALL_IN_FLIGHT, /* waiting for the upstream or the store */
    CALL_IMPORTING, /* waiting for the answer behind its cursor, from the shared store */
    CALL_RENDERING, /* waiting for its view of the answer */
    CALL_ANSWERED,
};

/* How a call was answered. All that it points to belongs to the call. */
struct served {
    /* One of these is set. A tool call gets a response, unless an MCP client is to be passed a
     * JSON-RPC error or an unfinished result. Other requests get a reply of any kind. */
    const struct cached_response *response;
    const struct upstream_reply *passed;

    int code;            /* of the failure, or 0 */
    bool refused;        /* the response is a failure of ours that MCP calls invalid params */
    bool structured;     /* MCP is to send the envelope as structuredContent too */
    const char *suspect; /* why the answer may be wrong, or NULL */
    const char *warning; /* MCP is to add this to an untouched result, as a last block; or NULL */
    enum outcome outcome;
    bool is_shared;                 /* the hit came from the shared store */
    char key[KEY_SHORT_DIGITS + 1]; /* the call's, as `cache list` shows it; "" if it has none */
    const char *detail;     /* why it was not a plain hit, as a token of docs/caching.md; or NULL */
    const char *not_stored; /* why the answer to a miss was not stored, likewise; or NULL */
    uint64_t age_ms;        /* if the answer is from the cache */
    int64_t ttl_ms;         /* what is left of its ttl; negative once it is stale */
    int denial;             /* the upstream's 401 or 403 to the caller's own Authorization, or 0 */
    struct span challenge;  /* its WWW-Authenticate */
    unsigned retry_after_s; /* of the 429 or 503 that the call met, or 0 */
};

struct call {
    /* The owner zeroes the call, sets these, and keeps what they borrow until call_end(). */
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
    const struct upstream_reply *task_result; /* with ORIGIN_TASK */
    const struct upstream_listener *listener; /* may be NULL */
    void *context;                            /* for the listener */

    /*
     * May be NULL. Runs once `policy` is set, with the endpoint or, if the upstream has never
     * listed the name, NULL. It may still set `arguments` and `options`. If it returns false, the
     * call counts as answered, with whatever the hook gave it through deliver.h.
     */
    bool (*prepare)(struct call *call, const struct endpoint *endpoint);

    /* Runs once, from the loop, unless call_start() returned true or the call has been ended. */
    void (*done)(struct call *call);

    struct served served; /* valid once the call is answered */

    /* The rest belongs to the pipeline. */
    enum call_state state;
    struct pipeline *pipeline;
    struct response_cache *responses;
    struct policy *policy; /* a reference */
    struct key key;
    struct blob
        *large_arguments; /* a reference to them as compact JSON, or NULL if they are small */
    enum outcome outcome;
    uint64_t started_us, deadline_ms;
    bool has_imported, has_awaited_tools, has_retried;
    struct key_job *hashing;          /* with CALL_HASHING */
    struct flight *flight;            /* with CALL_IN_FLIGHT */
    struct cursor_import *import;     /* with CALL_IMPORTING */
    struct pending_delivery *pending; /* with CALL_RENDERING */
    struct commit_wait *commit_wait;  /* while the answer to a write is held back */
    TAILQ_ENTRY(call) link;           /* in the startup queue or a flight */

    /* What `served` points to. Each owner is a reference. */
    struct cached_response response;
    struct upstream_reply reply;
};

TAILQ_HEAD(calls, call);

static inline bool call_is_tool(const struct call *call)
{
    return call->method.p == NULL;
}

/* Whether it is a client's tool call, which is what the statistics count. */
static inline bool call_is_counted(const struct call *call)
{
    return call_is_tool(call) && call->origin != ORIGIN_PROXY && call->origin != ORIGIN_KEEP_WARM;
}

/* Whether its owner reads only the envelope, and none of an MCP result around it. */
static inline bool call_wants_envelope(const struct call *call)
{
    return call_is_tool(call) && (call->origin == ORIGIN_REST || call->origin == ORIGIN_PROXY);
}

/* For whoever takes up a waiting call: tells the owner if that has answered it. The owner may free
 * the call, so it must not be used afterwards. */
static inline void call_notify(struct call *call)
{
    if (call->state == CALL_ANSWERED && call->commit_wait == NULL)
        call->done(call);
}
