/* Reading one HTTP/1.x request: llhttp, and the guards that it lacks. No I/O. */
#pragma once

#include <llhttp.h>

#include "base/buf.h"

#define HTTP_HEAD_MAX (32 << 10)
#define HTTP_FIELDS_MAX 100

struct http_field {
    struct span name, value;
};

struct http_request {
    enum { HTTP_IN_HEAD, HTTP_IN_BODY, HTTP_COMPLETE, HTTP_REFUSED } state;
    int status;      /* of the reply, once refused */
    const char *why; /* likewise */

    /* Once past the head. The spans point into `head`. */
    llhttp_method_t method;
    struct span path, query; /* as sent, without the "?" between them */
    bool is_http10, keep_alive, expects_continue;
    struct buf body; /* once complete, a handler may take it over */
    size_t field_count;
    uint64_t name_bits; /* a summary of the fields' names, which rules out most others at once */

    struct buf head;
    size_t max_body, framing;
    llhttp_t parser;
    struct http_field fields[HTTP_FIELDS_MAX];
};

void http_request_init(struct http_request *request, size_t max_body);
void http_request_free(struct http_request *request);

/* Reads until the request is complete or refused, and returns the input that is left. */
struct span http_request_feed(struct http_request *request, struct span input);

/* The value of the first field of that name, in any letter case; or absent. */
struct span http_find_field(const struct http_request *request, struct span name);

static inline struct span http_field(const struct http_request *request, const char *name)
{
    return http_find_field(request, span_of(name));
}

/* The quality, up to 1000, with which a field lists this item, such as a media type; else 0. */
unsigned http_field_quality(const struct http_request *request, const char *name, const char *item);

static inline bool http_field_lists(const struct http_request *request, const char *name,
                                    const char *item)
{
    return http_field_quality(request, name, item) > 0;
}
