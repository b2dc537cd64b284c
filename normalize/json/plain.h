/* The inner loop of every string routine. Private to this folder. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

static inline bool is_plain(char c)
{
    return (unsigned char)c >= 0x20 && (unsigned char)c < 0x80 && c != '"' && c != '\\';
}

/* Skips ASCII that stands for itself in a JSON string, sixteen bytes at a time. */
static inline const char *skip_plain(const char *p, const char *end)
{
    for (int8_t __attribute__((vector_size(16))) bytes; end - p >= 16; p += 16) {
        memcpy(&bytes, p, sizeof bytes);
        bytes = (bytes < ' ') | (bytes == '"') | (bytes == '\\'); /* beyond ASCII is negative */
        uint64_t marks[2];
        memcpy(marks, &bytes, sizeof marks);
        if (marks[0] != 0)
            return p + __builtin_ctzll(le64toh(marks[0])) / 8;
        if (marks[1] != 0)
            return p + 8 + __builtin_ctzll(le64toh(marks[1])) / 8;
    }
    while (p < end && is_plain(*p))
        p++;
    return p;
}
