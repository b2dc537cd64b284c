/*
 * Numbers as stored bytes that mean the same on every machine: little-endian words, and unsigned
 * LEB128 varints. Each encode_ function returns the end of what it wrote; the caller provides the
 * room. A decoder that meets bad input returns zeros from then on, so one check at the end will do.
 */
#pragma once

#include <endian.h>
#include <stdint.h>

#include "base/span.h"

enum { VARINT_MAX = 10 };

struct decoder {
    struct span rest;
    bool failed;
};

static inline char *encode_bytes(char *at, struct span bytes)
{
    return bytes.n > 0 ? mempcpy(at, bytes.p, bytes.n) : at;
}

static inline char *encode_u64(char *at, uint64_t number)
{
    number = htole64(number);
    return mempcpy(at, &number, sizeof number);
}

static inline char *encode_varint(char *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at++ = (char)number;
    return at;
}

static inline uint64_t decode_fail(struct decoder *in)
{
    in->rest.n = 0;
    in->failed = true;
    return 0;
}

/* Absent if `size` is 0. */
static inline struct span decode_bytes(struct decoder *in, uint64_t size)
{
    if (size > in->rest.n)
        size = decode_fail(in);
    struct span bytes = {size > 0 ? in->rest.p : NULL, size};
    in->rest = span_after(in->rest, size);
    return bytes;
}

static inline uint64_t decode_u64(struct decoder *in)
{
    uint64_t number = 0;
    struct span bytes = decode_bytes(in, sizeof number);
    if (bytes.n > 0)
        memcpy(&number, bytes.p, sizeof number);
    return le64toh(number);
}

/* For a varint that does not end at its first byte. Returns its length, or 0 if it is malformed. */
static inline size_t read_long_varint(struct span text, uint64_t *number)
{
    const uint8_t *bytes = (const uint8_t *)text.p;
    size_t most = text.n < VARINT_MAX ? text.n : VARINT_MAX;
    uint64_t sum = 0;
    for (size_t i = 0; i < most; i++) {
        sum |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80) {
            *number = sum;
            return bytes[i] == 0 || (i == VARINT_MAX - 1 && bytes[i] > 1) ? 0 : i + 1;
        }
    }
    return 0;
}

/* Accepts only the shortest form of a number. Inlined, the decoder can stay in registers. */
__attribute__((always_inline)) static inline uint64_t decode_varint(struct decoder *in)
{
    uint64_t number = in->rest.n > 0 ? (uint8_t)in->rest.p[0] : 0x80;
    size_t length = number < 0x80 ? 1 : read_long_varint(in->rest, &number);
    if (length == 0)
        return decode_fail(in);
    in->rest = span_after(in->rest, length);
    return number;
}
