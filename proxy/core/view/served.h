/* How a call was answered, and the failures that the proxy writes itself. */
#pragma once

#include "proxy/core/call_request.h"

#define KEY_SHORT_DIGITS 12

struct served {
    /* One of these is set. A tool call gets a response, unless an MCP client is to be passed a
     * JSON-RPC error or an unfinished result. Other requests get a reply of any kind. */
    const struct cached_response *response;
    const struct upstream_reply *passed;

    int code;           /* of the failure, or 0 */
    bool refused;       /* the response is a failure of ours that MCP calls invalid params */
    struct notes notes; /* all that is known of a tool's answer, but for its cuts */
    struct notes added; /* those of them that MCP is to add to the response's body */
    bool takes_note;    /* its structuredContent has room for them */
    enum outcome outcome;
    bool is_shared;                 /* the hit came from the shared store */
    bool is_vouched;                /* working watches would have invalidated it on a change */
    char key[KEY_SHORT_DIGITS + 1]; /* the call's, as `cache list` shows it; "" if it has none */
    const char *detail;     /* why it was not a plain hit, as a token of docs/caching.md; or NULL */
    const char *not_stored; /* why the answer to a miss was not stored, likewise; or NULL */
    uint64_t age_ms;        /* if the answer is from the cache */
    int64_t ttl_ms;         /* what is left of its ttl; negative once it is stale */
    int denial;             /* the upstream's 401 or 403 to the caller's own Authorization, or 0 */
    struct span challenge;  /* its WWW-Authenticate */
    unsigned retry_after_s; /* of the 429 or 503 that the call met, or 0 */

    /* What `response` and `passed` point to. Each owner is a reference. */
    struct cached_response own_response;
    struct upstream_reply own_reply;
};

static inline bool served_is_set(const struct served *served)
{
    return served->response != NULL || served->passed != NULL;
}

/* These two take a reference to the owner. `code` is what the statistics count the reply as. */
void served_set_response(struct served *served, const struct cached_response *response);
void served_set_passed(struct served *served, const struct upstream_reply *reply, int code);

/* The call has no answer: because of the upstream (a REPLY_FAILURE), or because of us. */
void served_set_failure(struct served *served, const struct request *request,
                        const struct upstream_reply *failure);
void served_fail(struct served *served, const struct request *request, int code,
                 struct span message);

/* The call itself is at fault. */
PRINTF(4)
void served_refuse(struct served *served, const struct request *request, int code,
                   const char *format, ...);

/* Refuses the option `query`, which does not parse, with the kind of error and its position. */
void served_refuse_query(struct served *served, const struct request *request);

/* Refuses a call that is beyond one of its client's rates for that many seconds. */
void served_refuse_rate(struct served *served, const struct request *request,
                        enum client_limit limit, unsigned seconds);

void served_free(struct served *served);

/* A copy of a REPLY_FAILURE whose owner holds its text and its challenge. */
struct upstream_reply failure_with_owner(const struct upstream_reply *failure);

/* The failure for an answer that the upstream has given, but for which max_memory has no room. */
struct upstream_reply failure_of_dropped(const struct policy *policy);
