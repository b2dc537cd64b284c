/*
 * The outbox holds the small replies that one turn of the loop produces, and writes them together
 * at its end. Clients are then woken once for several, and our code and the kernel's stop evicting
 * each other from the processor's caches; that saves more than the copy costs.
 */
#pragma once

#include "proxy/loop/output.h"

#define OUTBOX_SLOTS 32
#define OUTBOX_REPLY_MAX (16 << 10)

struct outbox {
    uv_check_t turn_end;
    size_t count, size;
    struct held_reply {
        struct output *output;
        size_t size;
    } replies[OUTBOX_SLOTS];
    char bytes[OUTBOX_SLOTS * OUTBOX_REPLY_MAX];
};

void outbox_init(struct outbox *outbox);
void outbox_close(struct outbox *outbox);

/* Takes a reply, unless it is too large. Only while the loop polls, or before outbox_flush(). */
bool outbox_add(struct outbox *outbox, struct output *output, struct span head,
                const struct rope *body);

/* Must precede any other write to an output, and its shutdown. A failed write runs `on_written`. */
void outbox_flush(struct outbox *outbox);
