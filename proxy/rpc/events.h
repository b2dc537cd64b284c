/* Reads a text/event-stream, as the HTML standard defines it, in bounded memory. No I/O. */
#pragma once

#include "proxy/rpc/message_buffer.h"

struct events {
    size_t limit; /* of one event's data */

    /* `type` is "message" unless the event named one. The callee may take the buffer over. */
    void (*on_event)(void *context, struct span type, struct buf *data);

    /* An event over the limit has ended. `id` is that of the JSON-RPC response in it, or absent. */
    void (*on_too_long)(void *context, struct span id);
    void *context;

    /* What a reconnection needs. */
    struct buf last_id; /* of the last whole event that had one */
    uint64_t retry_ms;  /* 0 until the server names a delay */

    /* Private; {0} at first. */
    enum { EVENTS_IN_NAME, EVENTS_AFTER_COLON, EVENTS_IN_VALUE } state;
    bool after_cr, past_first_line, has_data, has_id;
    struct buf name, value, type, id;
    struct message_buffer data;
};

/* The callbacks may not free `events`. An event that the stream's end cuts short never comes. */
void events_feed(struct events *events, struct span bytes);
void events_free(struct events *events);
