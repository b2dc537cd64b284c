/* Event streams and stdio lines: however the bytes are split, the same messages come out. */
#include "proxy/rpc/events.h"

#include <assert.h>

#include "proxy/rpc/lines.h"
#include "tests/fuzz/fuzz.h"

enum { LIMIT = 100 };

static void add_span(struct buf *story, char kind, struct span text)
{
    buf_printf(story, "%c%zu:", kind, text.n);
    buf_add(story, text);
}

static void on_line(void *story, struct buf *line)
{
    assert(line->n <= LIMIT);
    add_span(story, 'm', buf_span(line));
}

static void on_event(void *story, struct span type, struct buf *data)
{
    add_span(story, 't', type);
    on_line(story, data);
}

static void on_too_long(void *story, struct span id)
{
    add_span(story, 'x', id);
}

static void read_stream(struct buf stories[2], struct span input, size_t step)
{
    struct events events = {LIMIT, on_event, on_too_long, &stories[0]};
    struct lines lines = {LIMIT, on_line, on_too_long, &stories[1]};
    while (input.n > 0) {
        struct span piece = {input.p, input.n < step ? input.n : step};
        events_feed(&events, piece);
        lines_feed(&lines, piece);
        input = span_after(input, piece.n);
    }
    lines_end(&lines);
    add_span(&stories[0], 'i', buf_span(&events.last_id));
    buf_add_uint(&stories[0], events.retry_ms);
    events_free(&events);
    lines_free(&lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size};
    struct buf whole[2] = {0}, split[2] = {0};
    read_stream(whole, input, SIZE_MAX);
    read_stream(split, input, 1 + size % 7);
    for (size_t i = 0; i < COUNT(whole); i++) {
        assert(span_equal(buf_span(&whole[i]), buf_span(&split[i])));
        buf_free(&whole[i]);
        buf_free(&split[i]);
    }
    return 0;
}
