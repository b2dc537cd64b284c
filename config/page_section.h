/* What a [page] section needs beyond the table of keys. */
#pragma once

#include "config/loader.h"

/* Appends a page, and sets `page` to the struct that its keys fill. Returns a problem, or NULL. */
const char *page_section_open(struct loader *loader, const struct strings *names, void **page);

/* After its last key: checks that it is complete, and reads its template. */
void page_section_close(struct loader *loader, struct page_config *page, unsigned line);

/* After the whole file: checks the pages against each other and the [endpoint] sections. */
void page_sections_check(struct loader *loader);
