/*
 * All that a transport has to say goes through an inbox, which hands it on in order, in a later
 * callback of the loop. So a transport is never closed from within its own callbacks, and a reply
 * that is still being parsed in the pool comes before the news that its sender has died.
 */
#pragma once

#include <sys/queue.h>

#include "base/blob.h"
#include "proxy/rpc/message.h"
#include "proxy/upstream/transport/transport_error.h"

struct arrival {
    enum {
        ARRIVED_MESSAGE,
        ARRIVED_NOISE, /* `text` is no message */
        ARRIVED_BODY,  /* `text` and `status` are a REST bridge's answer to `request` */
        ARRIVED_END,   /* nothing more comes for `request`; if it is unanswered, `failure` is why */
        ARRIVED_CLOSED, /* nothing more comes at all */
    } kind;
    uint64_t request; /* the one on whose own stream it came, or 0 */
    struct blob *text;
    struct rpc_message message; /* compact, within `text` */
    struct span as_sent; /* its result before that, within `text`; absent if it is the same */
    bool needs_input;    /* it is an input_required result */
    bool is_extracted;   /* it shared its line with other text */
    int status;          /* of the HTTP response, or 0 */
    struct failure *failure;
};

struct inbox {
    void (*deliver)(void *context, const struct arrival *arrival);
    void *context;
    TAILQ_HEAD(, inbox_item) items;
    struct timer *timer;
};

void inbox_init(struct inbox *inbox, void (*deliver)(void *context, const struct arrival *arrival),
                void *context);

/* Both take the buffer over. `text` may be a batch; blank text is ignored. */
void inbox_add_text(struct inbox *inbox, uint64_t request, int status, struct buf *text);
void inbox_add_body(struct inbox *inbox, uint64_t request, int status, struct buf *body);

void inbox_add_end(struct inbox *inbox, uint64_t request, struct failure failure);
void inbox_add_closed(struct inbox *inbox, struct failure failure);

/* `method` is JSON. STREAM_OPENED says, as in 2026-07-28, that the stream of `request` is open. */
void inbox_add_notification(struct inbox *inbox, uint64_t request, const char *method);
#define STREAM_OPENED "\"notifications/subscriptions/acknowledged\""

/* A message on a shared stream was over the limit. `id` is that of a response, or absent. */
void inbox_add_too_long(struct inbox *inbox, struct span id, size_t limit);

/* Drops what has not been delivered. Unlike inbox_free(), it may be called by `deliver`. */
void inbox_clear(struct inbox *inbox);
void inbox_free(struct inbox *inbox);

/* Writes the messages at either end of a child's `line` to `batch`, as a compact JSON array, if
 * there are any. Returns the text between them. */
struct span extract_messages(struct span line, struct buf *batch);
