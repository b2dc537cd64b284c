#include "base/blob.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"

/* Freeing takes the kernel a millisecond for every few megabytes. */
enum { SLOW_TO_FREE = 2 << 20 };

_Thread_local void (*blob_free_large)(struct blob *blob) = blob_free;

void blob_charge(struct blob *blob)
{
    if (!blob->is_charged)
        memory_charge(blob->bytes.n);
    blob->is_charged = true;
}

static struct blob *blob_new(struct span bytes, int fd)
{
    struct blob *blob = xmalloc(sizeof *blob);
    atomic_init(&blob->references, 1);
    blob->bytes = bytes;
    blob->fd = fd;
    blob->is_charged = false;
    if (fd < 0)
        blob_charge(blob);
    return blob;
}

struct blob *blob_take(struct buf *buf)
{
    struct blob *blob = blob_new(buf_span(buf), -1);
    *buf = (struct buf){0};
    return blob;
}

struct blob *blob_copy(struct span bytes)
{
    return blob_new((struct span){span_dup(bytes), bytes.n}, -1);
}

struct blob *blob_in_file(const char *dir, const struct span *parts, size_t count)
{
    /* Not a memfd: its small pages cost sendfile() a quarter more than a file system's. */
    int fd = open(dir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    size_t size = 0, written = 0;
    while (written < count &&
           write(fd, parts[written].p, parts[written].n) == (ssize_t)parts[written].n)
        size += parts[written++].n;
    void *map = written == count ? mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (map != MAP_FAILED)
        return blob_new((struct span){map, size}, fd);

    close(fd);
    struct buf joined = {0};
    for (size_t i = 0; i < count; i++)
        buf_add(&joined, parts[i]);
    return blob_take(&joined);
}

struct blob *blob_ref(struct blob *blob)
{
    if (blob != NULL)
        blob->references++;
    return blob;
}

void blob_free(struct blob *blob)
{
    if (blob->fd >= 0) {
        munmap((void *)blob->bytes.p, blob->bytes.n);
        close(blob->fd);
    } else {
        free((void *)blob->bytes.p);
    }
    if (blob->is_charged)
        memory_release(blob->bytes.n);
    free(blob);
}

void blob_unref(struct blob *blob)
{
    if (blob != NULL && --blob->references == 0)
        (blob->bytes.n >= SLOW_TO_FREE ? blob_free_large : blob_free)(blob);
}
