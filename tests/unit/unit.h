/* What every unit test needs: cmocka, span comparison and a seeded generator. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/span.h"

#define UNIT(name) static void name(void **state __attribute__((unused)))

#define assert_span_is(actual, expected)                                                           \
    do {                                                                                           \
        struct span got_ = (actual);                                                               \
        if (!span_is(got_, expected))                                                              \
            fail_msg("\n     got: %.*s\nexpected: %s", SPAN_ARG(got_), expected);                  \
    } while (0)

/* SplitMix64: a number below `bound`, the same on every machine for the same seed. */
static inline uint64_t random_below(uint64_t *seed, uint64_t bound)
{
    uint64_t z = *seed += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return (z ^ (z >> 31)) % bound;
}
