#include "proxy/loop/output.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { PIECES_MAX = ROPE_PIECES + 2, WORTH_SENDFILE = 16 << 10 };

struct pieces {
    struct piece items[PIECES_MAX];
    size_t first, count;
};

/* A queued write owns its bytes: by reference where they have an owner, else in `copies`. */
struct queued_write {
    uv_write_t request;
    struct output *output;
    size_t size, owner_count;
    struct blob *owners[ROPE_INSETS];
    char copies[];
};

static void on_written(uv_write_t *request, int status)
{
    struct queued_write *write = CONTAINER_OF(request, struct queued_write, request);
    struct output *output = write->output;
    for (size_t i = 0; i < write->owner_count; i++)
        blob_unref(write->owners[i]);
    output->copied -= write->size;
    free(write);
    if (status != UV_ECANCELED && output->on_written != NULL)
        output->on_written(output, status);
}

static int queue(struct output *output, const struct pieces *rest)
{
    size_t size = sizeof(struct queued_write);
    for (size_t i = rest->first; i < rest->count; i++)
        size += rest->items[i].owner == NULL ? rest->items[i].bytes.n : 0;
    struct queued_write *write = xmalloc(size);
    *write = (struct queued_write){.output = output, .size = size};
    output->copied += size;

    uv_buf_t vector[PIECES_MAX];
    unsigned count = 0;
    char *copy = write->copies;
    for (size_t i = rest->first; i < rest->count; i++) {
        struct piece piece = rest->items[i];
        if (piece.owner != NULL) {
            write->owners[write->owner_count++] = blob_ref(piece.owner);
        } else {
            piece.bytes.p = memcpy(copy, piece.bytes.p, piece.bytes.n);
            copy += piece.bytes.n;
        }
        vector[count++] = (uv_buf_t){.base = (char *)piece.bytes.p, .len = piece.bytes.n};
    }
    int error = uv_write(&write->request, output->stream, vector, count, on_written);
    if (error < 0)
        on_written(&write->request, UV_ECANCELED);
    return error;
}

static bool goes_by_sendfile(const struct output *output, const struct piece *piece)
{
    return output->is_socket && piece->owner != NULL && piece->owner->fd >= 0 &&
           piece->bytes.n >= WORTH_SENDFILE;
}

/* One system call: the first piece if it is in a file, else all pieces up to one that is. */
static ssize_t send_some(const struct output *output, const struct pieces *rest, size_t *offered)
{
    uv_os_fd_t fd = -1;
    uv_fileno((const uv_handle_t *)output->stream, &fd);
    const struct piece *piece = &rest->items[rest->first], *end = &rest->items[rest->count];
    if (goes_by_sendfile(output, piece)) {
        off_t offset = piece->bytes.p - piece->owner->bytes.p;
        *offered = piece->bytes.n;
        return sendfile(fd, piece->owner->fd, &offset, piece->bytes.n);
    }
    struct iovec vector[PIECES_MAX];
    struct msghdr message = {.msg_iov = vector};
    for (*offered = 0; piece < end && !goes_by_sendfile(output, piece); piece++) {
        vector[message.msg_iovlen++] = (struct iovec){(void *)piece->bytes.p, piece->bytes.n};
        *offered += piece->bytes.n;
    }
    int flags = piece < end ? MSG_MORE : 0;
    if (!output->is_socket)
        return writev(fd, vector, (int)message.msg_iovlen);
    if (message.msg_iovlen == 1)
        return send(fd, vector[0].iov_base, vector[0].iov_len, flags);
    return sendmsg(fd, &message, flags);
}

static void drop_sent(struct pieces *rest, size_t sent)
{
    while (rest->first < rest->count && sent >= rest->items[rest->first].bytes.n)
        sent -= rest->items[rest->first++].bytes.n;
    if (rest->first < rest->count)
        rest->items[rest->first].bytes = span_after(rest->items[rest->first].bytes, sent);
}

int output_send(struct output *output, struct span head, const struct rope *body, struct span tail)
{
    struct pieces rest;
    rest.first = rest.count = 0;
    if (head.n > 0)
        rest.items[rest.count++] = (struct piece){head, NULL};
    if (body != NULL)
        rest.count += rope_pieces(body, &rest.items[rest.count]);
    if (tail.n > 0)
        rest.items[rest.count++] = (struct piece){tail, NULL};
    for (size_t i = 0; i < rest.count; i++)
        output->offered += rest.items[i].bytes.n;

    bool has_room = output_queued(output) == 0;
    while (has_room && rest.first < rest.count) {
        size_t offered;
        ssize_t sent = send_some(output, &rest, &offered);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return uv_translate_sys_error(errno);
        drop_sent(&rest, sent < 0 ? 0 : (size_t)sent);
        has_room = sent == (ssize_t)offered;
    }
    return rest.first < rest.count ? queue(output, &rest) : 0;
}
