#include "config/file.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { READ_SIZE = 64 * 1024 };

int file_read_fd(struct buf *out, int fd, size_t limit)
{
    for (size_t start = out->n; out->n - start <= limit;) {
        ssize_t got = read(fd, buf_room(out, READ_SIZE), READ_SIZE);
        if (got == 0)
            return 0;
        if (got > 0)
            out->n += (size_t)got;
        else if (errno != EINTR)
            return errno;
    }
    return EFBIG;
}

int file_read(struct buf *out, const char *path, size_t limit)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int error = file_read_fd(out, fd, limit);
    close(fd);
    return error;
}
