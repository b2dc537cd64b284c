/*
 * Collects one message from pieces. Past its limit the bytes are dropped as they come, and only the
 * top-level "id" is kept, so that the one call it belongs to can be failed. {0} is empty.
 */
#pragma once

#include "base/buf.h"

struct message_buffer {
    struct buf bytes;
    struct scanner *scanner; /* set once the limit is passed */
};

void message_buffer_add(struct message_buffer *buffer, struct span piece, size_t limit);

static inline bool message_buffer_overflowed(const struct message_buffer *buffer)
{
    return buffer->scanner != NULL;
}

/* Of a message that overflowed: its id as JSON, or absent. */
struct span message_buffer_id(const struct message_buffer *buffer, bool only_of_response);

/* Makes it empty, ready for the next message. */
void message_buffer_reset(struct message_buffer *buffer);
void message_buffer_free(struct message_buffer *buffer);
