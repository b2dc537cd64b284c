/* The HTML that a [page] makes of an answer. Pure functions, safe on any thread. */
#pragma once

#include "config/sections.h"

/*
 * `data` is JSON: for a template the answer's, and otherwise the string that the page's query
 * picked. `notice` is plain text of our own, to be shown above the page; or absent.
 */
void page_html_write(struct buf *out, const struct page_config *page, struct span data,
                     struct span notice);
