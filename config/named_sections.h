/* What [client] and [page] sections need beyond the table of keys. */
#pragma once

#include "config/loader.h"

/* Appends a client, and returns the struct that its keys fill; NULL if the name is taken. */
struct client_config *client_section_open(struct loader *loader, const char *name);

/* After its last key: reads its key files, and checks that its keys are its own. */
void client_section_close(struct loader *loader, struct client_config *client, unsigned line);

/* After the whole file: checks the clients' keys against [server] and [upstream]. */
void client_sections_check(struct loader *loader);

/* Appends a page, and sets `page` to the struct that its keys fill. Returns a problem, or NULL. */
const char *page_section_open(struct loader *loader, const struct strings *names, void **page);

/* After its last key: checks that it is complete, and reads its template. */
void page_section_close(struct loader *loader, struct page_config *page, unsigned line);

/* After the whole file: checks the pages against each other and the [endpoint] sections. */
void page_sections_check(struct loader *loader);
