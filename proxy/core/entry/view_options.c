#include "proxy/core/entry/view_options.h"

#include <endian.h>

#include "cache/frame.h"

/* `cached` is not among them, since that note is sent beside the view. */
struct view_bytes view_options_bytes(const struct view_options *view)
{
    const struct notes *notes = &view->notes;
    const uint8_t small[sizeof(uint64_t)] = {
        (uint8_t)view->model,
        (uint8_t)view->vocabularies,
        (uint8_t)view->format,
        (uint8_t)(view->with_blocks ? STRUCTURED_NONE : view->structured),
        view->with_blocks,
        view->shows_apps,
        view->raw,
        notes->invalidated,
    };
    struct view_bytes bytes = {{
        htole64(view->max_tokens),
        htole64(notes->stale ? notes->age_s + 1 : 0),
        htole64(notes->suspect != NULL ? checksum_of(span_of(notes->suspect)) : 0),
    }};
    memcpy(&bytes.words[3], small, sizeof small);
    return bytes;
}

struct view_options view_options_plain(const struct counter *counter)
{
    struct view_options view = {.model = counter->model, .with_blocks = true};
    for (unsigned i = 0; i < ENCODING_COUNT; i++)
        view.vocabularies |= counter->vocabularies[i] != NULL ? 1U << i : 0;
    return view;
}
