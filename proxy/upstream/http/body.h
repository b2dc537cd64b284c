/* Reads the messages in an HTTP response into an inbox, however they are framed. */
#pragma once

#include "proxy/rpc/events.h"
#include "proxy/rpc/lines.h"
#include "proxy/upstream/transport/inbox.h"

struct body {
    struct inbox *inbox;
    uint64_t request; /* whose own stream this is, or 0 */
    size_t limit;
    void (*on_endpoint)(struct body *body, struct span url); /* of HTTP+SSE; may be NULL */

    /* Others may read these. */
    int status;
    enum { BODY_WHOLE, BODY_LINES, BODY_EVENTS } framing;
    struct buf whole; /* left for the owner unless the status is one of success */
    struct events events;

    struct lines lines;
    bool has_begun; /* a byte other than white space has come */
};

/* May be called again for another response; the last event id is then kept. */
void body_begin(struct body *body, int status, struct span content_type);

/* False if a body that is one message has passed the limit. */
bool body_feed(struct body *body, struct span bytes);
void body_end(struct body *body);
void body_free(struct body *body);

/* How long the server wants us to wait before we open this stream again, up to an hour; or 0. */
uint64_t body_reconnect_ms(const struct body *body);

static inline bool body_is_success(const struct body *body)
{
    return body->status >= 200 && body->status < 300;
}
