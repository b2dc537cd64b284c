/* The inner loop of every string routine. Private to this folder. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static inline bool is_plain(char c)
{
    return (unsigned char)c >= 0x20 && (unsigned char)c < 0x80 && c != '"' && c != '\\';
}

/* Sixteen bytes at a time. They are signed, so that all beyond ASCII are below ' '. */
typedef int8_t block __attribute__((vector_size(16)));

static inline block block_at(const char *p)
{
    block bytes;
    memcpy(&bytes, p, sizeof bytes);
    return bytes;
}

/* The index of the first byte for which a comparison held, or 16. */
static inline size_t block_first(block marks)
{
    uint64_t halves[2];
    memcpy(halves, &marks, sizeof halves);
    if (halves[0] != 0)
        return (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
    return halves[1] != 0 ? 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8 : sizeof marks;
}

/* Skips ASCII that stands for itself in a JSON string. With `to`, copies it there, and may write
 * as much as there is up to `end`. */
static inline const char *copy_plain(char *to, const char *p, const char *end)
{
    const char *start = p;
    for (; end - p >= (ptrdiff_t)sizeof(block); p += sizeof(block)) {
        block bytes = block_at(p);
        if (to != NULL)
            memcpy(to + (p - start), &bytes, sizeof bytes);
        size_t first = block_first((bytes < ' ') | (bytes == '"') | (bytes == '\\'));
        if (first < sizeof bytes)
            return p + first;
    }
    for (; p < end && is_plain(*p); p++)
        if (to != NULL)
            to[p - start] = *p;
    return p;
}

static inline const char *skip_plain(const char *p, const char *end)
{
    return copy_plain(NULL, p, end);
}
