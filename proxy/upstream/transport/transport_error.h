/* Why a request got no answer. A plain value. */
#pragma once

#include "proxy/upstream/caller.h"

enum failure_kind {
    FAILURE_UNREACHABLE, /* nothing was sent, since nothing is there */
    FAILURE_UNAVAILABLE, /* it went away, and the request may have run; or it cannot take one now */
    FAILURE_SILENT,      /* a handshake ran out of time */
    FAILURE_BAD,         /* what came is no answer */
    FAILURE_DENIED,      /* HTTP 401 or 403 */
    FAILURE_FORGOTTEN,   /* turned away, because the upstream does not know the session */
    FAILURE_BUSY,        /* the proxy has no room for the call now */
};

struct failure {
    enum failure_kind kind;
    int http_status;       /* or 0 */
    uint64_t reconnect_ms; /* the `retry:` of an event stream that has ended; or 0 */
    bool ends_session;     /* the first FAILURE_FORGOTTEN of the current session */
    bool may_have_run;     /* a FAILURE_FORGOTTEN whose status does not say that it was unread */
    char text[512];        /* for people */
    char challenge[4096];  /* every WWW-Authenticate */

    /* The start of the upstream's body. It may echo a header, so only a tool's caller gets it. */
    char excerpt[256];
};

PRINTF(2) struct failure failure_of(enum failure_kind kind, const char *format, ...);

struct failure *failure_copy(const struct failure *failure); /* to be freed; NULL for NULL */

void failure_quote(struct failure *failure, struct span body); /* sets the excerpt */

/* For an HTTP status that came without a JSON-RPC error. */
struct failure failure_of_status(int http_status, struct span body);
struct failure failure_forgotten(bool ends_session);
struct failure failure_too_large(size_t max_response);

/* The reply to a call, which holds a reference to its `owner`. `has_own_credentials`: a denial is
 * for the caller to mend. Only a tool's caller may see the excerpt. */
struct upstream_reply failure_reply(const struct failure *failure, bool has_own_credentials,
                                    bool with_excerpt);

/* Whether an error status says that the session is unknown. `was_read`: its body is the response to
 * the request. */
bool status_reports_lost_session(int http_status, struct span body, bool was_read);

/* Whether an error has a word about sessions, whatever it says of them. */
bool names_session(struct span text);
