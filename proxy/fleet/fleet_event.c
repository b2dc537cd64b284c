#include "proxy/fleet/fleet_event.h"

static bool has_two_keys(enum fleet_event_kind kind)
{
    return kind == EVENT_WATCH || kind == EVENT_GONE;
}

void fleet_event_write(struct buf *out, const struct fleet_event *event)
{
    buf_add_char(out, (char)event->kind);
    if (event->kind == EVENT_PURGE) {
        selection_write(out, &event->selection);
        return;
    }
    buf_add(out, key_span(&event->tag));
    if (has_two_keys(event->kind))
        buf_add(out, key_span(&event->seen));
}

bool fleet_event_read(struct fleet_event *event, struct span bytes)
{
    if (bytes.n == 0)
        return false;
    struct span body = span_after(bytes, 1);
    *event = (struct fleet_event){.kind = (enum fleet_event_kind)bytes.p[0]};
    if (event->kind == EVENT_PURGE) {
        bool is_whole =
            body.n > 0 && body.p[body.n - 1] == '\0' && memchr(body.p, '\0', body.n - 1) != NULL;
        event->selection = selection_take(&body);
        return is_whole && body.n == 0;
    }
    bool is_pair = has_two_keys(event->kind);
    if ((!is_pair && event->kind != EVENT_INVALIDATE && event->kind != EVENT_REFRESHED) ||
        body.n != (is_pair ? 2 : 1) * sizeof event->tag)
        return false;
    memcpy(&event->tag, body.p, sizeof event->tag);
    if (is_pair)
        memcpy(&event->seen, body.p + sizeof event->tag, sizeof event->seen);
    return true;
}
