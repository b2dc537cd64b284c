/* Private to this folder. */
#pragma once

#include <stdint.h>

#include "base/span.h"

/* FNV-1a, for short keys where a collision costs time and nothing else. */
static inline uint32_t hash_of(struct span bytes)
{
    uint32_t hash = 2166136261U;
    for (size_t i = 0; i < bytes.n; i++)
        hash = (hash ^ (unsigned char)bytes.p[i]) * 16777619U;
    return hash;
}
