/* What comes from the shared store: events, frames, and the responses in them. Its address too. */
#include <assert.h>

#include "config/shared_url.h"
#include "proxy/core/entry/entry_build.h"
#include "proxy/fleet/fleet_event.h"
#include "tests/fuzz/fuzz.h"

static void read_event(struct span bytes)
{
    struct fleet_event event;
    struct buf written = {0};
    if (!fleet_event_read(&event, bytes))
        return;
    fleet_event_write(&written, &event);
    assert(span_equal(buf_span(&written), bytes));
    buf_free(&written);
}

static void read_frame(struct span bytes)
{
    struct frame frame;
    struct cached_response response;
    if (!frame_import(&frame, bytes, 0, moment_now()))
        return;
    if (entry_from_frame(&response, &frame)) {
        struct span all = response.owner->bytes;
        assert(response.id == frame.entry.id);
        assert(response.answer.payload.p >= all.p &&
               response.answer.payload.p + response.answer.payload.n <= all.p + all.n);
    }
    cached_response_free(&response);
}

/* A mutation almost never gets past the checksums, so the input is also taken as the parts of a
 * frame that has the right ones: each is a size of two bytes, then that many. */
static void read_as_parts(struct span bytes)
{
    struct entry entry = {.id = 1, .endpoint = SPAN("tool")};
    for (size_t i = 0; i < ENTRY_PARTS && bytes.n >= 2; i++) {
        size_t size = (uint8_t)bytes.p[0] | (size_t)(uint8_t)bytes.p[1] << 8;
        bytes = span_after(bytes, 2);
        entry.parts[i] = (struct span){bytes.p, size < bytes.n ? size : bytes.n};
        bytes = span_after(bytes, entry.parts[i].n);
    }
    struct cached_response head;
    if (cached_response_read_head(&head, &entry))
        entry.id = head.id;
    struct buf frame = {0};
    frame_export(&frame, NULL, &entry);
    read_frame(buf_span(&frame));
    buf_free(&frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {(const char *)data, size};
    read_event(bytes);
    read_frame(bytes);
    read_as_parts(bytes);

    struct shared_url url;
    if (shared_url_parse(&url, bytes) == NULL)
        assert(url.path != NULL || strchr(url.shown, '@') == NULL);
    shared_url_free(&url);
    return 0;
}
