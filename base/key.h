/* Keys: BLAKE2b-256, because callers choose the input and must not be able to find collisions. */
#pragma once

#include <stdint.h>

#include "base/span.h"

struct key {
    uint8_t bytes[32];
};

/* Hashes the fields with their lengths, so that no two lists give the same bytes. */
struct key key_of(const struct span *fields, size_t count);

#define KEY_OF(...)                                                                                \
    key_of((const struct span[]){__VA_ARGS__}, COUNT(((const struct span[]){__VA_ARGS__})))

static inline struct span key_span(const struct key *key)
{
    return (struct span){(const char *)key->bytes, sizeof key->bytes};
}
