/* The member names that one object uses, so that a repeat becomes name_2 in constant time. */
#pragma once

#include "base/buf.h"

/* {0} is an empty set. It points into the buffer that the names were written to. */
struct name_set {
    struct name_slot *slots;
    size_t capacity, count;
    size_t previous; /* identifies the name that was written last */
};

enum name_use { NAME_NEW, NAME_SAME_AS_PREVIOUS, NAME_SAME_AS_EARLIER };

/*
 * Writes "name": to `out`, with the first suffix that makes it new. The name is escaped already.
 * `kind` is one bit, or 0. The result compares the name with earlier ones of the same kind.
 */
enum name_use name_set_write(struct name_set *names, struct buf *out, struct span name,
                             unsigned kind);

void name_set_free(struct name_set *names);
