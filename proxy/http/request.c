/*
 * llhttp validates the request and frames its body. Even in strict mode, 8.1 accepts folded
 * headers, empty names and a bare LF, and every version accepts an empty Transfer-Encoding and
 * endless headers or chunk extensions; those are refused here. The fields are split from the
 * validated head, so trailers never pass for headers.
 */
#include "proxy/http/request.h"

#include <assert.h>

/* Of chunk lines and trailers. The densest valid framing is five bytes for each byte of body. */
enum { FRAMING_ALLOWANCE = 16 << 10, FRAMING_PER_BYTE = 8 };

static void refuse(struct http_request *r, int status, const char *why)
{
    assert(status >= 400 && why != NULL);
    if (r->state == HTTP_REFUSED)
        return;
    r->state = HTTP_REFUSED;
    r->status = status;
    r->why = why;
}

static void refuse_body(struct http_request *r)
{
    refuse(r, 413, "the request body is larger than max_request allows");
}

static int on_headers_complete(llhttp_t *parser)
{
    parser->upgrade = 0; /* Java clients offer h2c; we go on in HTTP/1.1 */
    CONTAINER_OF(parser, struct http_request, parser)->keep_alive =
        llhttp_should_keep_alive(parser);
    return 0;
}

static int on_body(llhttp_t *parser, const char *bytes, size_t n)
{
    struct http_request *r = CONTAINER_OF(parser, struct http_request, parser);
    if (n > r->max_body - r->body.n) {
        refuse_body(r);
        return -1;
    }
    buf_add_bytes(&r->body, bytes, n);
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    (void)parser;
    return HPE_PAUSED;
}

static const llhttp_settings_t callbacks = {
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void http_request_init(struct http_request *r, size_t max_body)
{
    memset(r, 0, offsetof(struct http_request, parser));
    r->method = HTTP_GET;
    r->max_body = max_body;
    llhttp_init(&r->parser, HTTP_REQUEST, &callbacks);
}

void http_request_free(struct http_request *r)
{
    buf_free(&r->head);
    buf_free(&r->body);
}

/* Returns whether the request ended, and then cuts `bytes` down to what belonged to it. */
static bool execute(struct http_request *r, struct span *bytes)
{
    llhttp_errno_t error = llhttp_execute(&r->parser, bytes->p, bytes->n);
    if (error == HPE_PAUSED)
        *bytes = span_between(bytes->p, llhttp_get_error_pos(&r->parser));
    else if (error != HPE_OK)
        refuse(r, 400, llhttp_get_error_reason(&r->parser));
    return error == HPE_PAUSED;
}

static void read_target(struct http_request *r, struct span line)
{
    span_cut(&line, ' ');
    line = span_trim(line);
    struct span target = span_cut(&line, ' ');
    if (span_starts_nocase(target, "http://") || span_starts_nocase(target, "https://")) {
        for (int slashes = 0; slashes < 2; slashes++)
            span_cut(&target, '/');
        const char *path = memchr(target.p, '/', target.n);
        target = path != NULL ? span_between(path, target.p + target.n) : SPAN("/");
    }
    r->path = span_cut(&target, '?');
    r->query = target;
}

static uint64_t bit_of(struct span name)
{
    return name.n > 0 ? UINT64_C(1) << (7 * name.n + (size_t)(name.p[0] | 0x20)) % 64 : 0;
}

static bool is_named(const struct http_field *field, struct span name)
{
    return field->name.n == name.n && (field->name.p[0] | 0x20) == (name.p[0] | 0x20) &&
           strncasecmp(field->name.p, name.p, name.n) == 0;
}

static void check_fields(struct http_request *r)
{
    size_t hosts = 0, codings = 0;
    for (const struct http_field *f = r->fields; f < r->fields + r->field_count; f++) {
        hosts += is_named(f, SPAN("host"));
        if (is_named(f, SPAN("transfer-encoding")) &&
            (++codings > 1 || r->is_http10 || !span_is_nocase(f->value, "chunked")))
            refuse(r, 400, "the only Transfer-Encoding that is accepted is chunked");
        if (is_named(f, SPAN("expect")) && !r->is_http10) {
            r->expects_continue = span_is_nocase(f->value, "100-continue");
            if (!r->expects_continue)
                refuse(r, 417, "the only Expect that is accepted is 100-continue");
        }
    }
    if (hosts > 1 || (hosts == 0 && !r->is_http10))
        refuse(r, 400, "a request must have one Host header");
}

static void read_head(struct http_request *r)
{
    struct span lines = {r->head.p, r->head.n - 2};
    r->state = HTTP_IN_BODY;
    r->method = r->parser.method;
    r->is_http10 = r->parser.http_minor == 0;
    read_target(r, span_cut(&lines, '\n'));
    while (lines.n > 0 && r->field_count < HTTP_FIELDS_MAX) {
        struct span line = span_cut(&lines, '\n'), name = span_cut(&line, ':');
        if (name.n == 0 || is_blank(name.p[name.n - 1]))
            refuse(r, 400, "a header name is empty or ends in a space");
        r->fields[r->field_count++] = (struct http_field){name, span_trim(line)};
        r->name_bits |= bit_of(name);
    }
    if (lines.n > 0)
        refuse(r, 431, "the request has more than 100 headers");
    if (r->parser.http_major != 1)
        refuse(r, 505, "the versions that are served are HTTP/1.0 and HTTP/1.1");
    check_fields(r);
    if (r->parser.flags & F_CONTENT_LENGTH && r->parser.content_length > r->max_body)
        refuse_body(r);
}

/* Checks the line ends from `from` on, and returns the head's length if it ends there, else 0. */
static size_t scan_lines(struct http_request *r, struct span head, size_t from)
{
    const char *end = head.p + head.n;
    for (const char *p = head.p + (from > 0 ? from - 1 : 0);
         (p = memchr(p, '\n', (size_t)(end - p))) != NULL; p++) {
        if (p == head.p || p[-1] != '\r') {
            refuse(r, 400, "a line must end in CR LF");
            break;
        }
        if (p - head.p >= 2 && p[-2] == '\n')
            return (size_t)(p + 1 - head.p);
        if (p + 1 < end && (p[1] == ' ' || p[1] == '\t'))
            refuse(r, 400, "a header may not be folded");
    }
    return 0;
}

static struct span feed_head(struct http_request *r, struct span input)
{
    /* In steps, so that neither a body nor pipelined requests are copied along with the head. */
    size_t from = r->head.n, room = HTTP_HEAD_MAX - from, step = room < 1024 ? room : 1024;
    buf_add_bytes(&r->head, input.p, input.n < step ? input.n : step);
    size_t length = scan_lines(r, buf_span(&r->head), from);
    if (length > 0)
        r->head.n = length;

    struct span added = span_after(buf_span(&r->head), from);
    input = span_after(input, added.n);
    bool ended = execute(r, &added);
    if (r->state == HTTP_REFUSED)
        return input;
    if (length > 0)
        read_head(r);
    else if (ended)
        refuse(r, 400, "the request line is malformed");
    else if (r->head.n == HTTP_HEAD_MAX)
        refuse(r, 431, "the request line and headers are larger than 32 KB");
    if (ended && r->state == HTTP_IN_BODY)
        r->state = HTTP_COMPLETE;
    return input;
}

static struct span feed_body(struct http_request *r, struct span input)
{
    struct span taken = input;
    size_t body_before = r->body.n;
    if (execute(r, &taken))
        r->state = HTTP_COMPLETE;
    r->framing += taken.n - (r->body.n - body_before);
    if (r->framing > FRAMING_ALLOWANCE + FRAMING_PER_BYTE * r->body.n)
        refuse(r, 431, "the chunk extensions and trailers are larger than 16 KB");
    return span_after(input, taken.n);
}

struct span http_request_feed(struct http_request *r, struct span input)
{
    while (input.n > 0 && r->state == HTTP_IN_HEAD)
        input = feed_head(r, input);
    if (input.n > 0 && r->state == HTTP_IN_BODY)
        input = feed_body(r, input);
    return input;
}

struct span http_find_field(const struct http_request *r, struct span name)
{
    if ((r->name_bits & bit_of(name)) == 0)
        return SPAN_NONE;
    for (const struct http_field *f = r->fields; f < r->fields + r->field_count; f++)
        if (is_named(f, name))
            return f->value;
    return SPAN_NONE;
}

static unsigned quality_of(struct span parameters)
{
    while (parameters.n > 0) {
        struct span digits = span_trim(span_cut(&parameters, ';'));
        if (!span_is_nocase(span_cut(&digits, '='), "q") || span_is(span_cut(&digits, '.'), "1"))
            continue;
        unsigned quality = 0;
        for (size_t i = 0; i < 3; i++)
            quality =
                10 * quality + (i < digits.n && is_digit(digits.p[i]) ? digits.p[i] - '0' : 0);
        return quality;
    }
    return 1000;
}

unsigned http_field_quality(const struct http_request *r, const char *name, const char *item)
{
    struct span wanted = span_of(name);
    if ((r->name_bits & bit_of(wanted)) == 0)
        return 0;
    for (const struct http_field *f = r->fields; f < r->fields + r->field_count; f++) {
        for (struct span list = is_named(f, wanted) ? f->value : SPAN_NONE; list.n > 0;) {
            struct span parameters = span_cut(&list, ',');
            if (span_is_nocase(span_trim(span_cut(&parameters, ';')), item))
                return quality_of(parameters);
        }
    }
    return 0;
}
