/* The clients' settings on disk. A failure is reported on standard error. */
#pragma once

#include "base/buf.h"

bool settings_file_read(struct buf *text, const char *path);

/* Replaces the file in one step, behind any symbolic link, and keeps its mode, owner and access
 * control list. It fails if the file is read-only or no longer holds `old`, since a running client
 * may save it at any time. */
bool settings_file_replace(const char *path, struct span old, struct span text);

/* Visits the files that exist for this user and working directory. Returns 0 if there are none. */
size_t settings_files_find(void (*visit)(const void *context, const char *client, const char *path),
                           const void *context);
