/* HTTP requests: however the bytes are split, the same requests are read and the same refused. */
#include <assert.h>

#include "proxy/http/request.h"
#include "tests/fuzz/fuzz.h"

enum { BODY_MAX = 300 };

static void add_span(struct buf *story, struct span text)
{
    buf_printf(story, "%zu:", text.n);
    buf_add(story, text);
}

static void tell(struct buf *story, const struct http_request *r)
{
    assert(r->body.n <= BODY_MAX && r->head.n <= HTTP_HEAD_MAX);
    buf_printf(story, "%d %d ", (int)r->method, (int)r->keep_alive);
    add_span(story, r->path);
    add_span(story, r->query);
    add_span(story, buf_span(&r->body));
    for (const struct http_field *f = r->fields; f < r->fields + r->field_count; f++) {
        assert(f->name.n > 0 && !span_contains(f->value, "\r") && !span_contains(f->value, "\n"));
        add_span(story, f->name);
        add_span(story, f->value);
    }
    http_field_lists(r, "Accept", "application/json");
}

/* Tells of each whole request, as far as a connection would go on reading. */
static void read_requests(struct buf *story, struct span input, size_t step)
{
    struct http_request *r = xmalloc(sizeof *r);
    http_request_init(r, BODY_MAX);
    while (input.n > 0 && r->state != HTTP_REFUSED) {
        if (r->head.n == 0 && (input.p[0] == '\r' || input.p[0] == '\n')) {
            input = span_after(input, 1);
            continue;
        }
        struct span piece = {input.p, input.n < step ? input.n : step};
        input = span_after(input, piece.n - http_request_feed(r, piece).n);
        if (r->state != HTTP_COMPLETE)
            continue;
        tell(story, r);
        if (!r->keep_alive)
            break;
        http_request_free(r);
        http_request_init(r, BODY_MAX);
    }
    assert(r->state != HTTP_REFUSED || (r->status >= 400 && r->why != NULL));
    http_request_free(r);
    free(r);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct buf whole = {0}, split = {0};
    read_requests(&whole, input, SIZE_MAX);
    read_requests(&split, input, 1 + size % 7);
    assert(span_equal(buf_span(&whole), buf_span(&split)));
    buf_free(&whole);
    buf_free(&split);
    return 0;
}
