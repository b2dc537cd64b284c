/*
 * Entries of older versions: store format 1, and format 2 as version 0.1 wrote it. Such an entry is
 * converted each time that it is read, and is never written back, so an older proxy may still share
 * the store. It gives a response with the same id and answer, so that its cursors hold, but with no
 * body: every view of it is rendered.
 *
 * Pure functions, safe on any thread.
 */
#pragma once

#include <stdbool.h>

struct cached_response;
struct entry;

/* As cached_response_read_head() and cached_response_load(), with all of the parts. */
bool upgrade_read_head(struct cached_response *response, const struct entry *entry);
bool upgrade_load(struct cached_response *response, const struct entry *entry);
