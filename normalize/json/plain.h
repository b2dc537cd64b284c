/* The inner loop of every string routine. Private to this folder. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static inline bool is_plain(char c)
{
    return (unsigned char)c >= 0x20 && (unsigned char)c < 0x80 && c != '"' && c != '\\';
}

/* Skips ASCII that stands for itself in a JSON string, eight bytes at a time. */
static inline const char *skip_plain(const char *p, const char *end)
{
    const uint64_t ones = 0x0101010101010101;
    for (uint64_t word; end - p >= 8; p += 8) {
        memcpy(&word, p, 8);
        /* A byte's top bit is set if it is not ASCII, or if a subtraction borrowed in it. */
        uint64_t marks = word | (word - ones * 0x20) | ((word ^ (ones * '"')) - ones) |
                         ((word ^ (ones * '\\')) - ones);
        if ((marks & (ones * 0x80)) != 0)
            break;
    }
    while (p < end && is_plain(*p))
        p++;
    return p;
}
