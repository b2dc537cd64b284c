/*
 * What the proxy knows of an answer that the answer itself does not say. Each step of a call fills
 * in what it learns. An envelope states the notes in its `meta`, and any other result gets them as
 * a sentence: see response_write_tool_result().
 */
#pragma once

#include "base/buf.h"

struct notes {
    struct span cut;     /* what a budget left out, as in meta.omitted; or absent */
    const char *suspect; /* a constant that says why the answer may be wrong, or NULL */
    uint64_t age_s;      /* with `cached` or `stale` */
    bool cached;         /* it comes from the cache, and no working watch vouches for it */
    bool stale;          /* it is served past its ttl, because the upstream is failing */
    bool invalidated;    /* a cursor reads an answer that has been invalidated since */
};

/* About what the sentences cost a model, for the statistics. */
static inline unsigned notes_tokens(const struct notes *notes)
{
    return 11U * notes->cached + 35U * (notes->stale + (notes->suspect != NULL));
}

/* Appends the notes as sentences for a model, escaped for the inside of a JSON string. A cursor
 * always gives an envelope, so there is no sentence for `invalidated`. */
void notes_write(struct buf *out, const struct notes *notes);
