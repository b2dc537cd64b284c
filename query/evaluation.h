/*
 * One run of a query: its error, and the steps and memory that it may use. Private to this folder.
 *
 * The first error sticks. After it every loop ends at once and all values are meaningless, so
 * callers need to check for it only where they would otherwise do much work.
 */
#pragma once

#include <locale.h>

#include "query/query_error.h"

/* A step is one operator applied, one element visited, or this many bytes read. */
#define BYTES_PER_STEP 16
#define STEPS_BASE 20000000
#define STEPS_PER_INPUT_BYTE 4
#define MEMORY_BASE ((size_t)64 << 20)
#define MEMORY_PER_INPUT_BYTE 8

/* How much is allocated. evaluation_rewind() returns to an earlier one. */
struct allocated {
    size_t blocks, bytes;
    char *next; /* the unused part of the newest small block */
    size_t room;
};

struct evaluation {
    struct span input;
    struct query_error *error;
    size_t position; /* of the operator being applied, for errors */
    size_t steps_left, memory_limit;
    struct allocated allocated;
    struct buf blocks;        /* owned pointers */
    struct buf scratch;       /* for any function, until it calls another */
    struct node_state *nodes; /* one for each node of the tree; see evaluate.c */
    locale_t unicode;         /* made by the first lower() or upper() */
};

void evaluation_start(struct evaluation *e, struct span input, struct query_error *error);
void evaluation_end(struct evaluation *e);

#define evaluation_fail(e, kind, ...)                                                              \
    ((e)->steps_left = 0, query_error_set((e)->error, kind, (e)->position, __VA_ARGS__))

static inline bool evaluation_failed(const struct evaluation *e)
{
    return e->error->kind != QUERY_OK;
}

void evaluation_out_of_steps(struct evaluation *e);

/* False if the run has failed, now or before. */
static inline bool evaluation_spend(struct evaluation *e, size_t steps)
{
    if (steps >= e->steps_left) {
        evaluation_out_of_steps(e);
        return false;
    }
    e->steps_left -= steps;
    return true;
}

static inline bool evaluation_read(struct evaluation *e, size_t bytes)
{
    return evaluation_spend(e, 1 + bytes / BYTES_PER_STEP);
}

/* Counts bytes against the memory limit, before they are allocated. False as above. */
bool evaluation_reserve(struct evaluation *e, size_t bytes);

/* Adds to a buffer that evaluation_keep() will get, if the memory limit allows. */
bool evaluation_append(struct evaluation *e, struct buf *buf, struct span bytes);

/* Takes over a buffer whose bytes were reserved. They last until the run ends or rewinds. */
void *evaluation_keep(struct evaluation *e, struct buf *buf);

/* Memory that lasts as long. NULL if the run has failed. */
void *evaluation_alloc(struct evaluation *e, size_t bytes);

/* Frees all that was allocated since `e->allocated` had this value. */
void evaluation_rewind(struct evaluation *e, const struct allocated *earlier);
