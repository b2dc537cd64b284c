#include "proxy/rpc/events.h"

#include "json/json.h"

/* A name is cut where it can no longer be one that we know; a value so long is ignored. */
enum { NAME_MAX_BYTES = 16, VALUE_MAX_BYTES = 4096 };

static void add_within(struct buf *out, struct span piece, size_t limit)
{
    buf_add_bytes(out, piece.p, piece.n < limit - out->n ? piece.n : limit - out->n);
}

static void assign(struct buf *out, struct span text)
{
    out->n = 0;
    buf_add(out, text);
}

static struct span field_name(const struct events *events)
{
    struct span name = buf_span(&events->name);
    return events->past_first_line ? name : span_skip_bom(name);
}

static void dispatch(struct events *events)
{
    struct message_buffer *data = &events->data;
    struct span type = events->type.n > 0 ? buf_span(&events->type) : SPAN("message");
    if (events->has_id)
        assign(&events->last_id, buf_span(&events->id));
    if (message_buffer_overflowed(data))
        events->on_too_long(events->context, message_buffer_id(data, true));
    else if (events->has_data)
        events->on_event(events->context, type, &data->bytes);
    message_buffer_reset(data);
    events->type.n = 0;
    events->has_data = events->has_id = false;
}

static void begin_value(struct events *events)
{
    if (!span_is(field_name(events), "data"))
        return;
    if (events->has_data)
        message_buffer_add(&events->data, SPAN("\n"), events->limit);
    events->has_data = true;
}

static void end_field(struct events *events, struct span name, struct span value)
{
    int64_t delay;
    if (span_is(name, "event")) {
        assign(&events->type, value);
    } else if (span_is(name, "id") && (value.n == 0 || memchr(value.p, '\0', value.n) == NULL)) {
        assign(&events->id, value);
        events->has_id = true;
    } else if (span_is(name, "retry") &&
               js_to_int(js_parse(value, JS_STRICT, NULL).value, &delay) && delay >= 0) {
        events->retry_ms = (uint64_t)delay;
    }
}

static void end_line(struct events *events)
{
    struct span name = field_name(events);
    if (events->state == EVENTS_IN_NAME && name.n == 0)
        dispatch(events);
    else if (events->state == EVENTS_IN_NAME)
        begin_value(events);
    if (events->value.n < VALUE_MAX_BYTES)
        end_field(events, name, buf_span(&events->value));
    events->state = EVENTS_IN_NAME;
    events->name.n = events->value.n = 0;
    events->past_first_line = true;
}

/* Takes a piece of one line. */
static void add_piece(struct events *events, struct span piece)
{
    if (events->state == EVENTS_IN_NAME) {
        size_t available = piece.n;
        struct span name = span_cut(&piece, ':');
        add_within(&events->name, name, NAME_MAX_BYTES);
        if (name.n == available)
            return;
        events->state = EVENTS_AFTER_COLON;
        begin_value(events);
    }
    if (events->state == EVENTS_AFTER_COLON && piece.n > 0) {
        events->state = EVENTS_IN_VALUE;
        piece = span_after(piece, piece.p[0] == ' ');
    }
    if (span_is(field_name(events), "data"))
        message_buffer_add(&events->data, piece, events->limit);
    else
        add_within(&events->value, piece, VALUE_MAX_BYTES);
}

/* Takes bytes without a line feed, in which a carriage return ends a line too. */
static void add_run(struct events *events, struct span run)
{
    while (run.n > 0) {
        size_t available = run.n;
        struct span piece = span_cut(&run, '\r');
        add_piece(events, piece);
        events->after_cr = piece.n < available;
        if (events->after_cr)
            end_line(events);
    }
}

void events_feed(struct events *events, struct span bytes)
{
    while (bytes.n > 0) {
        size_t available = bytes.n;
        struct span run = span_cut(&bytes, '\n');
        add_run(events, run);
        if (run.n == available)
            return;
        if (!events->after_cr)
            end_line(events);
        events->after_cr = false;
    }
}

void events_free(struct events *events)
{
    buf_free(&events->last_id);
    buf_free(&events->name);
    buf_free(&events->value);
    buf_free(&events->type);
    buf_free(&events->id);
    message_buffer_free(&events->data);
}
