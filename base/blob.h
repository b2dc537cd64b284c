/* A blob is bytes that never change, shared by counting references. Safe on any thread. */
#pragma once

#include "base/buf.h"

struct blob {
    _Atomic unsigned references;
    bool is_charged; /* to max_memory */
    struct span bytes;
    int fd; /* an unlinked file that holds the same bytes, for sendfile(); or -1 */
};

/* Takes over the buffer's bytes, which stay where they are, and leaves it empty. */
struct blob *blob_take(struct buf *buf);
struct blob *blob_copy(struct span bytes);

/* Joins the parts in an unlinked file in `dir`, or on the heap if that cannot be written. */
struct blob *blob_in_file(const char *dir, const struct span *parts, size_t count);

/* A blob on the heap is always charged to max_memory. One in a file is not, until the cache that
 * bounded it calls this and leaves it to the clients that still read it. */
void blob_charge(struct blob *blob);

/* Frees an unreferenced blob. A thread that must not stall sets a hook that does it elsewhere. */
void blob_free(struct blob *blob);
extern _Thread_local void (*blob_free_large)(struct blob *blob);

/* These three accept NULL. */
struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);

static inline struct span blob_span(const struct blob *blob)
{
    return blob != NULL ? blob->bytes : SPAN_NONE;
}
