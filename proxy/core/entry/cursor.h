/* A cursor names a position in a stored answer. It is signed, so issuing one stores nothing. */
#pragma once

#include "base/key.h"
#include "cache/store.h"
#include "config/config.h"
#include "normalize/view/view.h"

struct cursor {
    uint64_t answer_id, max_tokens;
    enum model model;
    enum view_format format;
    bool is_suspect; /* the answer was served as such, which the store does not record */
    struct span position;
};

/* A key for signing. It is the same after a restart, and differs by upstream, purpose and the
 * caller's identity. */
struct key signing_key(const struct store *store, const struct config *config, const char *purpose,
                       struct span identity);

void cursor_write(struct buf *out, const struct key *key, const struct cursor *cursor);

/* False unless the text was written with this key. The position points into `scratch`. */
bool cursor_read(struct cursor *cursor, const struct key *key, struct span text,
                 struct buf *scratch);
