/* Reading a whole file, within a bound. */
#pragma once

#include "base/buf.h"

/* Each adds the bytes to `out` and returns 0, or an errno value: EFBIG past `limit` bytes. */
int file_read(struct buf *out, const char *path, size_t limit);
int file_read_fd(struct buf *out, int fd, size_t limit);
