#include "proxy/upstream/caller.h"

#include <assert.h>

enum { OTHERS_MAX = 4 };

void caller_copy(struct buf *bytes, struct caller *caller, struct span *const *others, size_t count)
{
    enum { OWN = 4 };
    struct span *all[OWN + OTHERS_MAX] = {&caller->capabilities, &caller->info, &caller->log_level,
                                          &caller->headers};
    assert(count <= OTHERS_MAX);
    memcpy(&all[OWN], others, count * sizeof(struct span *));
    for (size_t i = 0; i < OWN + count; i++) {
        size_t before = bytes->n;
        if (all[i] == &caller->headers || i == OWN)
            buf_add(bytes, *all[i]);
        else
            js_parse(*all[i], JS_LENIENT | JS_ANY_DEPTH, bytes);
        all[i]->n = bytes->n - before;
    }
    /* Only now has the buffer stopped moving. */
    for (size_t i = 0, at = 0; i < OWN + count; at += all[i++]->n)
        all[i]->p = all[i]->n > 0 ? bytes->p + at : NULL;
}
