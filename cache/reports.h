/* Problems on their way from any thread to the owner's. Each cause is told once. */
#pragma once

#include <pthread.h>

#include "base/buf.h"

/* Beside the codes of fault.h, which are causes too. */
enum { CAUSE_OVERSIZED = -100, CAUSE_BACKLOG = -101, CAUSE_EVENT = 0 /* told every time */ };

struct reports {
    pthread_mutex_t mutex;
    struct buf told;    /* the causes, as ints */
    struct buf pending; /* the texts, each ending in NUL */
};

PRINTF(3) void reports_add(struct reports *reports, int cause, const char *format, ...);
void reports_give(struct reports *reports, void (*report)(void *context, const char *problem),
                  void *context);
void reports_free(struct reports *reports);
