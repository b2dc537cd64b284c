#include "proxy/loop/output.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/memory.h"

enum { PIECES_MAX = ROPE_PIECES + 2, WORTH_SENDFILE = 16 << 10, CORKED_MAX = 256 << 10 };

/* A write goes on for as long as its reader keeps up, and nobody else is served meanwhile. So a
 * large message goes in slices, one for each turn of the loop. */
enum { DIRECT_MAX = 2 << 20, QUEUED_MAX = 256 << 10, ENCODED_MAX = 64 << 10 };

struct pieces {
    struct piece items[PIECES_MAX];
    size_t first, count;
};

static void drop_sent(struct pieces *rest, size_t sent)
{
    while (rest->first < rest->count && sent >= rest->items[rest->first].bytes.n)
        sent -= rest->items[rest->first++].bytes.n;
    if (rest->first < rest->count)
        rest->items[rest->first].bytes = span_after(rest->items[rest->first].bytes, sent);
}

/* Copies the pieces that hold the first `size` bytes, or as many as there are. */
static void slice(struct pieces *front, const struct pieces *rest, size_t size)
{
    front->first = front->count = 0;
    for (size_t i = rest->first; i < rest->count && size > 0; i++) {
        struct piece *piece = &front->items[front->count++];
        *piece = rest->items[i];
        piece->bytes.n = MIN(piece->bytes.n, size);
        size -= piece->bytes.n;
    }
}

/* The rest of a message. It owns its bytes: by reference where they have an owner, else in
 * `copies`. */
struct backlog {
    struct backlog *next;
    struct pieces rest;
    size_t size, owner_count;
    struct blob *owners[ROPE_REFS];
    char copies[];
};

static void drop_first(struct output *output)
{
    struct backlog *first = output->first;
    output->first = first->next;
    for (size_t i = 0; i < first->owner_count; i++)
        blob_unref(first->owners[i]);
    memory_recharge(&output->copied, output->copied - first->size);
    free(first);
}

static void on_written(uv_write_t *request, int status);

static int write_encoded(struct output *output)
{
    memory_charge(output->encoded.capacity);
    uv_buf_t bytes = {output->encoded.p, output->encoded.n};
    return uv_write(&output->request, output->stream, &bytes, 1, on_written);
}

static void drop_encoded(struct output *output)
{
    memory_release(output->encoded.capacity);
    buf_free(&output->encoded);
}

static int write_slice(struct output *output)
{
    if (output->encoded.n > 0) /* left over from send_encoded() */
        return write_encoded(output);
    struct pieces front;
    uv_buf_t vector[PIECES_MAX];
    size_t size = output->encode != NULL ? ENCODED_MAX : QUEUED_MAX;
    slice(&front, &output->first->rest, size);
    drop_sent(&output->first->rest, size);
    for (size_t i = 0; i < front.count; i++) {
        vector[i] = (uv_buf_t){(char *)front.items[i].bytes.p, front.items[i].bytes.n};
        output->waiting -= vector[i].len;
    }
    if (output->encode == NULL)
        return uv_write(&output->request, output->stream, vector, (unsigned)front.count,
                        on_written);
    if (output->encode(output, front.items, front.count, &output->encoded))
        return write_encoded(output);
    buf_free(&output->encoded);
    return UV_EPROTO;
}

static void drop_all(struct output *output)
{
    while (output->first != NULL)
        drop_first(output);
    drop_encoded(output);
    output->waiting = 0;
}

static void on_written(uv_write_t *request, int status)
{
    struct output *output = CONTAINER_OF(request, struct output, request);
    drop_encoded(output);
    if (output->first->rest.first == output->first->rest.count)
        drop_first(output);
    if (uv_is_closing((uv_handle_t *)output->stream)) {
        drop_all(output);
        return;
    }
    if (status == 0 && output->first != NULL)
        status = write_slice(output);
    if (status < 0)
        drop_all(output);
    output->on_written(output, status);
}

static int queue(struct output *output, const struct pieces *rest)
{
    size_t size = sizeof(struct backlog);
    for (size_t i = rest->first; i < rest->count; i++)
        size += rest->items[i].owner == NULL ? rest->items[i].bytes.n : 0;
    struct backlog *backlog = xmalloc(size);
    *backlog = (struct backlog){.size = size};
    memory_recharge(&output->copied, output->copied + size);

    char *copy = backlog->copies;
    for (size_t i = rest->first; i < rest->count; i++) {
        struct piece piece = rest->items[i];
        if (piece.owner != NULL) {
            backlog->owners[backlog->owner_count++] = blob_ref(piece.owner);
        } else {
            piece.bytes.p = memcpy(copy, piece.bytes.p, piece.bytes.n);
            copy += piece.bytes.n;
        }
        backlog->rest.items[backlog->rest.count++] = piece;
        output->waiting += piece.bytes.n;
    }

    bool is_idle = output->first == NULL;
    *(is_idle ? &output->first : &output->last->next) = backlog;
    output->last = backlog;
    int error = is_idle ? write_slice(output) : 0;
    if (error < 0)
        drop_all(output);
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
    if (piece < end && goes_by_sendfile(output, piece)) {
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

/* sendfile() takes no MSG_MORE, so without a cork what follows it would go as a packet of its own.
 * Beside many packets that one does not count, and there a cork was measured to cost more. */
static bool needs_cork(const struct output *output, const struct pieces *all)
{
    for (size_t i = 0; i + 1 < all->count; i++)
        if (goes_by_sendfile(output, &all->items[i]))
            return output->stream->type == UV_TCP && all->items[i].bytes.n <= CORKED_MAX;
    return false;
}

static void set_cork(const struct output *output, int is_on)
{
    uv_os_fd_t fd = -1;
    uv_fileno((const uv_handle_t *)output->stream, &fd);
    setsockopt(fd, IPPROTO_TCP, TCP_CORK, &is_on, sizeof is_on);
}

/* Encodes and writes slices until the stream takes no more, and queues what is left. */
static int send_encoded(struct output *output, struct pieces *rest)
{
    struct buf *encoded = &output->encoded;
    for (size_t done = 0; output_is_idle(output) && done < DIRECT_MAX; done += ENCODED_MAX) {
        struct pieces front;
        slice(&front, rest, ENCODED_MAX);
        drop_sent(rest, ENCODED_MAX);
        int sent = output->encode(output, front.items, front.count, encoded)
                       ? uv_try_write(output->stream, &(uv_buf_t){encoded->p, encoded->n}, 1)
                       : UV_EPROTO;
        sent = sent == UV_EAGAIN ? 0 : sent;
        if (sent >= 0 && (size_t)sent < encoded->n) {
            encoded->n -= (size_t)sent;
            memmove(encoded->p, encoded->p + sent, encoded->n);
            break;
        }
        buf_free(encoded);
        if (sent < 0 || rest->first == rest->count)
            return MIN(sent, 0);
    }
    return queue(output, rest);
}

int output_send(struct output *output, struct span head, const struct rope *body, struct span tail)
{
    struct pieces rest, front;
    rest.first = rest.count = 0;
    if (head.n > 0)
        rest.items[rest.count++] = (struct piece){head, NULL};
    if (body != NULL)
        rest.count += rope_pieces(body, &rest.items[rest.count]);
    if (tail.n > 0)
        rest.items[rest.count++] = (struct piece){tail, NULL};
    for (size_t i = 0; i < rest.count; i++)
        output->offered += rest.items[i].bytes.n;
    if (output->encode != NULL)
        return send_encoded(output, &rest);

    bool has_room = output_queued(output) == 0, is_corked = has_room && needs_cork(output, &rest);
    if (is_corked)
        set_cork(output, true);
    for (size_t left = DIRECT_MAX; has_room && rest.first < rest.count;) {
        size_t offered;
        slice(&front, &rest, left);
        ssize_t sent = send_some(output, &front, &offered);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return uv_translate_sys_error(errno);
        drop_sent(&rest, sent < 0 ? 0 : (size_t)sent);
        left -= offered;
        has_room = sent == (ssize_t)offered && left > 0;
    }
    if (is_corked)
        set_cork(output, false);
    return rest.first < rest.count ? queue(output, &rest) : 0;
}
