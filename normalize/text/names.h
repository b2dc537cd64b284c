/* The names that one object has given out, so that a repeat becomes name_2 in constant time. */
#pragma once

#include "base/buf.h"

/* {0} is an empty set. It points into the buffer that the names were written to. */
struct names {
    struct name_slot *slots;
    size_t capacity, count;
};

/* Writes "name": to `out`, with the first suffix that makes it new. The name is escaped already. */
void names_write(struct names *names, struct buf *out, struct span name);

void names_free(struct names *names);
