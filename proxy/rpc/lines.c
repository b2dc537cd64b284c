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
    struct message_buffer *line = &lines->line;
    strip_framing(&line->bytes);
    message_buffer_add(line, SPAN_NONE, lines->limit);
    if (!message_buffer_overflowed(line))
        lines->on_line(lines->context, &line->bytes);
    else
        lines->on_too_long(lines->context, message_buffer_id(line, lines->only_response_ids));
    message_buffer_reset(line);
}

void lines_feed(struct lines *lines, struct span bytes)
{
    size_t limit = lines->limit < SIZE_MAX - FRAMING ? lines->limit + FRAMING : SIZE_MAX;
    while (bytes.n > 0) {
        size_t available = bytes.n;
        struct span piece = span_cut(&bytes, '\n');
        message_buffer_add(&lines->line, piece, limit);
        if (piece.n < available)
            end_line(lines);
    }
}

void lines_end(struct lines *lines)
{
    if (lines->line.bytes.n > 0 || message_buffer_overflowed(&lines->line))
        end_line(lines);
}

void lines_free(struct lines *lines)
{
    message_buffer_free(&lines->line);
}
