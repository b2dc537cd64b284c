#include "proxy/upstream/transport/transport_error.h"

#include <stdarg.h>
#include <stdio.h>

#include "proxy/rpc/message.h"

struct fault fault_of(enum fault_kind kind, const char *format, ...)
{
    struct fault fault = {.kind = kind};
    va_list args;
    va_start(args, format);
    vsnprintf(fault.text, sizeof fault.text, format, args);
    va_end(args);
    return fault;
}

struct fault *fault_copy(const struct fault *fault)
{
    return fault != NULL ? memcpy(xmalloc(sizeof *fault), fault, sizeof *fault) : NULL;
}

struct fault fault_of_status(int http_status, struct span body)
{
    struct fault fault = fault_of(http_status == 503 ? FAULT_UNAVAILABLE : FAULT_BAD,
                                  "the upstream answered with HTTP status %d", http_status);
    fault.http_status = http_status;
    snprintf(fault.excerpt, sizeof fault.excerpt, "%.*s", SPAN_ARG(span_trim(body)));
    return fault;
}

struct fault fault_too_large(size_t max_response)
{
    return fault_of(FAULT_BAD, "the upstream's answer is larger than max_response (%zu bytes)",
                    max_response);
}

struct fault fault_forgotten(bool ends_session)
{
    struct fault fault = fault_of(FAULT_FORGOTTEN, "the upstream has forgotten the session");
    fault.ends_session = ends_session;
    return fault;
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
