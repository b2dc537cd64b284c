/*
 * Makes every paged list end, for our own walks and for those of clients. It remembers which page
 * led to each recent cursor, and so sees when an upstream goes round in a circle.
 */
#pragma once

#include "base/table.h"
#include "proxy/upstream/caller.h"

/* {0} is empty. */
struct paging {
    struct table by_cursor;
    struct page *pages; /* a ring, allocated with the first cursor */
    size_t next;
    uint64_t quiet_until_ms;
};

/* Looks at the result of any request. If that is a page which repeats an earlier one, or whose
 * cursor leads back, writes it to `out` without what repeats, and returns true. */
bool paging_correct(struct paging *paging, const struct upstream_request *request,
                    struct span result, struct buf *out);

void paging_free(struct paging *paging);
