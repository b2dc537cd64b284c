/* Passes problems from any thread to the owner's thread. Each cause is reported once. */
#pragma once

#include <pthread.h>

#include "base/buf.h"

/* Beside the codes of fault.h, which are causes too. */
enum {
    CAUSE_OVERSIZED = -100,
    CAUSE_BACKLOG = -101,
    CAUSE_DISK_FULL = -102,
    CAUSE_UNMARKED = -103,
    CAUSE_EVENT = 0 /* never suppressed */
};

struct reports {
    pthread_mutex_t mutex;
    struct buf reported; /* the causes, as ints */
    struct buf pending;  /* the texts, each ending in NUL */
};

PRINTF(3) void reports_add(struct reports *reports, int cause, const char *format, ...);
void reports_deliver(struct reports *reports, void (*report)(void *context, const char *problem),
                     void *context);
void reports_free(struct reports *reports);
