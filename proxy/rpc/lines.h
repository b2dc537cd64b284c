/* Splits a byte stream into lines of bounded length, as MCP's stdio transport frames messages. */
#pragma once

#include "proxy/rpc/message_buffer.h"

struct lines {
    size_t limit;

    /* A line without its LF or CRLF, or a byte-order mark. The callee may take the buffer over
     * (blob_take). */
    void (*on_line)(void *context, struct buf *line);

    /* A line over the limit has ended, and was dropped as it came. `id` is the JSON of its
     * top-level "id" member, wherever in the line that stood, or absent. */
    void (*on_too_long)(void *context, struct span id);
    void *context;

    bool only_response_ids;     /* `id` is absent if the line also has a "method" */
    struct message_buffer line; /* private; {0} at first */
};

/* The callbacks may not free `lines`. */
void lines_feed(struct lines *lines, struct span bytes);

/* The input has ended: a last line without a line feed counts. */
void lines_end(struct lines *lines);
void lines_free(struct lines *lines);
