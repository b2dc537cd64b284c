#include "proxy/core/entry/shared_frame.h"

bool shared_frame_read(struct cached_response *response, const struct frame *frame)
{
    *response = (struct cached_response){.parts[PART_HEAD] = frame->entry.parts[PART_HEAD]};
    if (frame_is_internal(frame) || !cached_response_read(response) ||
        response->id != frame->entry.id)
        return false;
    memcpy(response->parts, frame->entry.parts, sizeof response->parts);
    cached_response_copy(response, true);
    return cached_response_read(response) && response->envelope.n > 0;
}
