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
    *in = (struct decoder){.failed = true};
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

/* Accepts only the shortest form of a number. */
static inline uint64_t decode_varint(struct decoder *in)
{
    const uint8_t *bytes = (const uint8_t *)in->rest.p;
    if (in->rest.n > 0 && bytes[0] < 0x80) { /* as most are */
        in->rest = span_after(in->rest, 1);
        return bytes[0];
    }
    size_t most = in->rest.n < VARINT_MAX ? in->rest.n : VARINT_MAX, i = 0;
    uint64_t number = 0;
    for (; i < most && bytes[i] >= 0x80; i++)
        number |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
    if (i == most || bytes[i] == 0 || (i == VARINT_MAX - 1 && bytes[i] > 1))
        return decode_fail(in);
    in->rest = span_after(in->rest, i + 1);
    return number | (uint64_t)bytes[i] << 7 * i;
}
