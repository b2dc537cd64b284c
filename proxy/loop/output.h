/* Writing to a stream: at once if it takes the bytes, and only the rest is queued. */
#pragma once

#include <uv.h>

#include "base/rope.h"

struct output {
    uv_stream_t *stream;
    bool is_socket;
    uint64_t offered; /* all bytes ever sent or queued */
    size_t copied;    /* memory that queued writes hold for this stream alone */

    /* After each queued write; a failed one has a negative status. */
    void (*on_written)(struct output *output, int status);

    /* May be NULL. Sets the empty buffer `out` to what the stream carries in place of these pieces,
     * as TLS does. It is given each slice just before that is written, so a queued message still
     * shares its bytes with other outputs. False on failure. */
    bool (*encode)(struct output *output, const struct piece *pieces, size_t count,
                   struct buf *out);

    /* Private; {0} at first. */
    struct backlog *first, *last; /* a slice of the first is with libuv */
    size_t waiting;               /* bytes that libuv has not been given */
    struct buf encoded;           /* the slice that libuv has, if there is `encode` */
    uv_write_t request;
};

/* Sends head, body (which may be NULL) and tail. Returns 0, or a libuv error if the stream is
 * broken. The output must live until its stream's close callback. */
int output_send(struct output *output, struct span head, const struct rope *body, struct span tail);

/* Whether no write is under way. */
static inline bool output_is_idle(const struct output *output)
{
    return output->first == NULL;
}

static inline size_t output_queued(const struct output *output)
{
    return output->waiting + uv_stream_get_write_queue_size(output->stream);
}
