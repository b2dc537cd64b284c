#include "base/buf.h"

#include <assert.h>
#include <stdio.h>

void buf_grow(struct buf *b, size_t more)
{
    size_t needed = b->n + more, doubled = b->capacity > 0 ? 2 * b->capacity : 128;
    assert(needed >= b->n);
    b->capacity = needed > doubled ? needed : doubled;
    b->p = xrealloc(b->p, b->capacity);
}

void buf_free(struct buf *b)
{
    free(b->p);
    *b = (struct buf){0};
}

void buf_add_uint(struct buf *b, uint64_t number)
{
    size_t count = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        count++;
    char *digits = buf_room(b, count);
    b->n += count;
    for (; count > 0; number /= 10)
        digits[--count] = (char)('0' + number % 10);
}

/* Formats a second time only if the room that there is turns out too small. */
void buf_vprintf(struct buf *b, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    char *to = buf_room(b, 1);
    size_t room = b->capacity - b->n;
    int length = vsnprintf(to, room, format, args);
    assert(length >= 0);
    if ((size_t)length >= room)
        vsnprintf(buf_room(b, (size_t)length + 1), (size_t)length + 1, format, again);
    b->n += (size_t)length;
    va_end(again);
}

void buf_printf(struct buf *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buf_vprintf(b, format, args);
    va_end(args);
}

const char *buf_string(struct buf *b)
{
    *buf_room(b, 1) = '\0';
    return b->p;
}

char *buf_take(struct buf *b)
{
    buf_string(b);
    char *string = b->p;
    *b = (struct buf){0};
    return string;
}
