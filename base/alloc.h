/* Allocation that cannot fail: inputs are bounded, so running out of memory aborts. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/span.h"

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

ALLOCATES void *xmalloc(size_t size);
ALLOCATES void *xcalloc(size_t count, size_t size);
ALLOCATES void *xrealloc(void *old, size_t size);
ALLOCATES char *xstrdup(const char *string);
ALLOCATES PRINTF(1) char *xformat(const char *format, ...);

/* A copy that ends in NUL. */
ALLOCATES char *span_dup(struct span s);
