#include "proxy/upstream/transport/transport_error.h"

#include <stdarg.h>
#include <stdio.h>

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
