/* An entry of the fleet's log: something that every proxy has to apply to its own store. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/key.h"
#include "cache/selection.h"

/* The first byte on the wire. */
enum fleet_event_kind {
    EVENT_INVALIDATE = 't', /* then the tag */
    EVENT_WATCH = 'w',      /* then the tag, and the hash of what the watch saw */
    EVENT_PURGE = 'p',      /* then the selection */
    EVENT_GONE = 'g',       /* then a call's key, and its key in the shared store */
    EVENT_REFRESHED = 'r',  /* then a call's key, whose answer the shared store has anew */
};

struct fleet_event {
    enum fleet_event_kind kind;
    struct key tag, seen; /* of EVENT_GONE, the two keys */
    struct selection selection;
};

void fleet_event_write(struct buf *out, const struct fleet_event *event);

/* False for a damaged event, or one of a later version. Borrows `bytes`. */
bool fleet_event_read(struct fleet_event *event, struct span bytes);
