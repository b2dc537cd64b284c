/* Hex digits for the path of a hit. sodium_bin2hex() is for secrets, and takes four times as long.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Writes 2 * `size` lower-case digits, and no NUL. */
static inline void hex_write(char *to, const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    for (const uint8_t *p = bytes, *end = p + size; p < end; p++) {
        *to++ = digits[*p >> 4];
        *to++ = digits[*p & 15];
    }
}
