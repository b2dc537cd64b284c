#include "proxy/upstream/http/body.h"

#include <sys/param.h>

#include "proxy/loop/work.h"

static void on_message(void *context, struct buf *text)
{
    struct body *body = context;
    inbox_add_text(body->inbox, body->request, body->status, text);
}

static void on_event(void *context, struct span type, struct buf *data)
{
    struct body *body = context;
    if (span_is(type, "message"))
        on_message(body, data);
    else if (span_is(type, "endpoint") && body->on_endpoint != NULL)
        body->on_endpoint(body, span_trim(buf_span(data)));
}

static void on_too_long(void *context, struct span id)
{
    struct body *body = context;
    inbox_add_too_long(body->inbox, id, body->limit);
}

void body_begin(struct body *body, int status, struct span content_type)
{
    struct events earlier = {.last_id = body->events.last_id, .retry_ms = body->events.retry_ms};
    body->events.last_id = (struct buf){0};
    body_free(body);
    body->events = (struct events){body->limit, on_event,        on_too_long,
                                   body,        earlier.last_id, earlier.retry_ms};
    body->lines = (struct lines){body->limit, on_message, on_too_long, body, true};
    body->status = status;
    body->has_begun = false;
    bool has_events =
        body_is_success(body) && span_starts_nocase(content_type, "text/event-stream");
    body->framing = has_events ? BODY_EVENTS : BODY_WHOLE;
}

/* Some servers stream messages as application/json, one a line. Such a stream opens with a whole
 * message, which the first line of an indented document never is. */
static bool opens_with_message(const struct body *body, size_t new_bytes)
{
    struct span rest = buf_span(&body->whole);
    if (!body_is_success(body) || work_is_large(rest.n))
        return false;
    struct span first = span_cut(&rest, '\n');
    bool just_ended = first.n < body->whole.n && rest.n < new_bytes;
    return just_ended && js_type(js_parse(first, JS_LENIENT, NULL).value) == JS_OBJECT;
}

/* Content-Type may be wrong. The first byte tells JSON from a field or a comment of an event. */
static void check_framing(struct body *body, struct span bytes)
{
    struct span text = span_trim(span_skip_bom(bytes));
    if (text.n == 0 || !body_is_success(body))
        return;
    body->has_begun = true;
    if (text.p[0] == '{' || text.p[0] == '[')
        body->framing = BODY_WHOLE;
    else if (memchr(":deir", text.p[0], strlen(":deir")) != NULL)
        body->framing = BODY_EVENTS;
}

bool body_feed(struct body *body, struct span bytes)
{
    if (!body->has_begun)
        check_framing(body, bytes);
    switch (body->framing) {
    case BODY_EVENTS:
        events_feed(&body->events, bytes);
        break;
    case BODY_LINES:
        lines_feed(&body->lines, bytes);
        break;
    case BODY_WHOLE:
        buf_add(&body->whole, bytes);
        if (opens_with_message(body, bytes.n)) {
            body->framing = BODY_LINES;
            lines_feed(&body->lines, buf_span(&body->whole));
            buf_free(&body->whole);
        }
        break;
    }
    return body->whole.n <= body->limit;
}

void body_end(struct body *body)
{
    lines_end(&body->lines);
    if (body_is_success(body) && body->request != 0)
        on_message(body, &body->whole);
}

void body_free(struct body *body)
{
    buf_free(&body->whole);
    events_free(&body->events);
    lines_free(&body->lines);
}

uint64_t body_reconnect_ms(const struct body *body)
{
    enum { RECONNECT_MAX_MS = 60 * 60 * 1000 };
    return MIN(body->events.retry_ms, RECONNECT_MAX_MS);
}
