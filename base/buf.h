/* A growing run of bytes. {0} is an empty buffer; adding may move `p`. */
#pragma once

#include <stdarg.h>
#include <stdint.h>

#include "base/alloc.h"
#include "base/span.h"

struct buf {
    char *p; /* owned */
    size_t n;
    size_t capacity;
};

void buf_grow(struct buf *b, size_t more);
void buf_free(struct buf *b);
void buf_add_uint(struct buf *b, uint64_t number);
PRINTF(2) void buf_printf(struct buf *b, const char *format, ...);
__attribute__((format(printf, 2, 0))) void buf_vprintf(struct buf *b, const char *format,
                                                       va_list args);

/* The bytes as a C string, still owned by the buffer. */
const char *buf_string(struct buf *b);

/* The bytes as a C string that the caller frees. Leaves the buffer empty. */
char *buf_take(struct buf *b);

/* Makes room for `more` bytes and returns where they go. The caller adds to `n`. */
static inline char *buf_room(struct buf *b, size_t more)
{
    if (b->p == NULL || b->capacity - b->n < more)
        buf_grow(b, more);
    return b->p + b->n;
}

static inline void buf_add_bytes(struct buf *b, const void *bytes, size_t n)
{
    if (n > 0) {
        memcpy(buf_room(b, n), bytes, n);
        b->n += n;
    }
}

static inline void buf_add(struct buf *b, struct span s)
{
    buf_add_bytes(b, s.p, s.n);
}

static inline void buf_add_string(struct buf *b, const char *string)
{
    buf_add_bytes(b, string, strlen(string));
}

static inline void buf_add_char(struct buf *b, char c)
{
    *buf_room(b, 1) = c;
    b->n++;
}

static inline struct span buf_span(const struct buf *b)
{
    return (struct span){b->p, b->n};
}
