/* A cursor names a place in a stored answer. It is signed, so issuing one stores nothing. */
#pragma once

#include "base/key.h"
#include "normalize/view/view.h"

struct cursor {
    uint64_t answer_id, max_tokens;
    enum model model;
    bool markdown;
    struct span position;
};

void cursor_write(struct buf *out, const struct key *key, const struct cursor *cursor);

/* False unless the text was written with this key. The place points into `scratch`. */
bool cursor_read(struct cursor *cursor, const struct key *key, struct span text,
                 struct buf *scratch);
