/*
 * A selector is a query or a search over an answer's data. Its result is an answer in its own
 * right, with its own id, and is rendered, cut and read on like any other. Pure functions.
 */
#pragma once

#include "base/buf.h"
#include "normalize/view/seek.h"

enum selector_kind {
    SELECT_NOTHING,
    SELECT_SEEK,     /* no query: a cursor is to read on from another index or line */
    SELECT_QUERY,    /* a caller's */
    SELECT_GREP,     /* a caller's */
    SELECT_ENDPOINT, /* the endpoint's `query`: if it fails, the caller gets the whole answer */
    SELECT_WATCHED,  /* a watch's `query`: to find nothing is a failure */
};

struct selector {
    enum selector_kind kind;
    struct span text; /* the query or the pattern */
    size_t context;   /* lines, for SELECT_GREP */
    struct seek seek; /* for SELECT_SEEK */
};

/* Whether it runs a query or a search. */
static inline bool selector_makes_result(const struct selector *selector)
{
    return selector->kind > SELECT_SEEK;
}

/* The id of the result. Every process gives the same for the same answer and selector. */
uint64_t selector_id(const struct selector *selector, uint64_t answer_id);

struct selected {
    struct answer answer; /* the source with other data; or, with code 400, the query's failure */
    struct span hint;     /* meta.hint, as JSON; or absent */
    struct span notice;   /* meta.selected, as JSON; or absent */
    size_t matched_lines; /* by grep */
    struct buf payload_storage, hint_storage, notice_storage;
};

/* `cursor` leads to the whole source, and is given to a caller who may have no other: with an
 * endpoint's query, and with a failure. It is absent if there is none to give. */
void selector_apply(struct selected *out, const struct selector *selector,
                    const struct answer *source, struct span cursor);
void selected_free(struct selected *selected);
