/* Why a request got no answer. A plain value. */
#pragma once

#include <stdint.h>

#include "base/alloc.h"

enum fault_kind {
    FAULT_UNREACHABLE, /* nothing was sent, since nothing is there */
    FAULT_UNAVAILABLE, /* it went away, and the request may have run; or it cannot take one now */
    FAULT_SILENT,      /* a handshake ran out of time */
    FAULT_BAD,         /* what came is no answer */
    FAULT_DENIED,      /* HTTP 401 or 403 */
    FAULT_FORGOTTEN,   /* turned away unread, because the upstream does not know the session */
};

struct fault {
    enum fault_kind kind;
    int http_status;        /* or 0 */
    unsigned retry_after_s; /* when the proxy itself refuses a call; or 0 */
    uint64_t reconnect_ms;  /* the `retry:` of an event stream that has ended; or 0 */
    bool ends_session;      /* the first FAULT_FORGOTTEN of the current session */
    char text[512];         /* for people */
    char challenge[4096];   /* every WWW-Authenticate */

    /* The start of the upstream's body. It may echo a header, so only a tool's caller gets it. */
    char excerpt[256];
};

PRINTF(2) struct fault fault_of(enum fault_kind kind, const char *format, ...);

struct fault *fault_copy(const struct fault *fault); /* to be freed; NULL for NULL */

/* For an HTTP status that came without a JSON-RPC error. */
struct fault fault_of_status(int http_status, struct span body);
struct fault fault_forgotten(bool ends_session);
struct fault fault_too_large(size_t max_response);

/* Whether a text has the words with which servers say that they do not know a session. */
bool names_session(struct span text);

/* Whether a response with a status of success is really an error that turns the request away
 * unread, because the session is unknown. */
bool reports_lost_session(struct span text);
