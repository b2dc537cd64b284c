/* A blob is bytes that never change, shared by counting references. Safe on any thread. */
#pragma once

#include "base/buf.h"

struct blob {
    _Atomic unsigned references;
    struct span bytes;
    int fd; /* a nameless file that holds the same bytes, for sendfile(); or -1 */
};

/* Takes over the buffer's bytes, which stay where they are, and leaves it empty. */
struct blob *blob_take(struct buf *buf);
struct blob *blob_copy(struct span bytes);

/* Joins the parts in a nameless file in `dir`, or on the heap if that cannot be written. */
struct blob *blob_in_file(const char *dir, const struct span *parts, size_t count);

/* These three accept NULL. */
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);

static inline struct span blob_span(const struct blob *blob)
{
    return blob != NULL ? blob->bytes : SPAN_NONE;
}
