/*
 * The entries that an operator's command is about, and the log of recent purges.
 *
 * A purge removes what is stored, but a call that is under way would store its answer afterwards.
 * So each purge is numbered and logged, a call notes the next number when it begins, and its answer
 * is refused if a purge since then selects it. Results are as in fault.h.
 */
#pragma once

#include "cache/db.h"
#include "cache/frame.h"

/* With neither member, it selects everything, the proxy's internal entries too. */
struct selection {
    const char *glob; /* for fnmatch() on the endpoint's name, or NULL */
    const char *key;  /* the first hexadecimal digits of a call's key, or NULL */
};

bool selection_matches(const struct selection *selection, const struct frame *frame);

/* As bytes, it is its glob and its key as C strings, empty for none. Taking one borrows them. */
void selection_write(struct buf *out, const struct selection *selection);
struct selection selection_take(struct span *bytes);

/* Call these under fault_guard(). */

int purge_log_add(struct txn txn, const struct selection *selection);

/* The number that the next purge will have. The first is 1. */
int purge_log_next(struct txn txn, uint64_t *number);

/* Whether purge `number` or a later one selects the frame, or is too old for the log to tell. */
int purge_log_selects(struct txn txn, uint64_t number, const struct frame *frame, bool *selects);
