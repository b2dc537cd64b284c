#include "proxy/rpc/lines.h"

/* What a line may carry that does not count towards its limit. */
enum { FRAMING = sizeof(BYTE_ORDER_MARK "\r") - 1 };

static void strip_framing(struct buf *line)
{
    line->n -= span_ends(buf_span(line), "\r");
    if (span_starts(buf_span(line), BYTE_ORDER_MARK)) {
        line->n -= strlen(BYTE_ORDER_MARK);
        memmove(line->p, line->p + strlen(BYTE_ORDER_MARK), line->n);
    }
}

static void end_line(struct lines *lines)
{
    struct gather *line = &lines->line;
    strip_framing(&line->bytes);
    gather_add(line, SPAN_NONE, lines->limit);
    if (!gather_overflowed(line))
        lines->on_line(lines->context, &line->bytes);
    else if (lines->only_response_ids && gather_has_method(line))
        lines->on_too_long(lines->context, SPAN_NONE);
    else
        lines->on_too_long(lines->context, gather_id(line));
    gather_reset(line);
}

void lines_feed(struct lines *lines, struct span bytes)
{
    size_t limit = lines->limit < SIZE_MAX - FRAMING ? lines->limit + FRAMING : SIZE_MAX;
    while (bytes.n > 0) {
        size_t available = bytes.n;
        struct span piece = span_cut(&bytes, '\n');
        gather_add(&lines->line, piece, limit);
        if (piece.n < available)
            end_line(lines);
    }
}

void lines_end(struct lines *lines)
{
    if (lines->line.bytes.n > 0 || gather_overflowed(&lines->line))
        end_line(lines);
}

void lines_free(struct lines *lines)
{
    gather_free(&lines->line);
}
