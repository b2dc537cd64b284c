/* The inner loop of every string routine. Private to this folder. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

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

/* A bit for each byte for which a comparison held, with the first byte's lowest. */
static inline unsigned block_bits(block marks)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8((__m128i)marks);
#else
    uint64_t halves[2];
    memcpy(halves, &marks, sizeof halves);
    for (size_t i = 0; i < 2; i++) /* the product has the top bit of each byte in its top byte */
        halves[i] = (le64toh(halves[i]) & 0x8080808080808080) * 0x0002040810204081 >> 56;
    return (unsigned)(halves[0] | halves[1] << 8);
#endif
}

static inline unsigned lowest_bit(unsigned bits)
{
    return (unsigned)__builtin_ctz(bits);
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
        unsigned stops = block_bits((bytes < ' ') | (bytes == '"') | (bytes == '\\'));
        if (stops != 0)
            return p + lowest_bit(stops);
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
