#include "proxy/upstream/transport/transport_error.h"

#include <stdarg.h>
#include <stdio.h>

#include "proxy/rpc/message.h"

struct failure failure_of(enum failure_kind kind, const char *format, ...)
{
    struct failure failure = {.kind = kind};
    va_list args;
    va_start(args, format);
    vsnprintf(failure.text, sizeof failure.text, format, args);
    va_end(args);
    return failure;
}

struct failure *failure_copy(const struct failure *failure)
{
    return failure != NULL ? memcpy(xmalloc(sizeof *failure), failure, sizeof *failure) : NULL;
}

struct failure failure_of_status(int http_status, struct span body)
{
    struct failure failure = failure_of(http_status == 503 ? FAILURE_UNAVAILABLE : FAILURE_BAD,
                                        "the upstream answered with HTTP status %d", http_status);
    failure.http_status = http_status;
    snprintf(failure.excerpt, sizeof failure.excerpt, "%.*s", SPAN_ARG(span_trim(body)));
    return failure;
}

struct failure failure_too_large(size_t max_response)
{
    return failure_of(FAILURE_BAD, "the upstream's answer is larger than max_response (%zu bytes)",
                      max_response);
}

struct failure failure_forgotten(bool ends_session)
{
    struct failure failure =
        failure_of(FAILURE_FORGOTTEN, "the upstream has forgotten the session");
    failure.ends_session = ends_session;
    return failure;
}

bool names_session(struct span text)
{
    char *string = span_dup(text);
    bool does =
        strcasestr(string, "session") != NULL || strcasestr(string, "not initialized") != NULL;
    free(string);
    return does;
}

/* Each of the three signs has other meanings too, so it takes two. A tool's own error may well
 * speak of a session, but it has the request's id and another code. */
bool reports_lost_session(struct span text)
{
    enum { REPORT_MAX_BYTES = 4096 };
    if (text.n > REPORT_MAX_BYTES || !span_contains(text, "\"error\""))
        return false;
    struct rpc_message response = rpc_read(js_parse(text, JS_LENIENT, NULL).value);
    int signs = (js_type(response.id) <= JS_NULL) +
                (rpc_error_code(response.error) == RPC_INVALID_REQUEST) +
                names_session(js_get(response.error, "message"));
    return js_type(response.error) == JS_OBJECT && signs >= 2;
}
