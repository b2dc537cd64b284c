#include "proxy/http/outbox.h"

void outbox_flush(struct outbox *outbox)
{
    size_t count = outbox->count;
    const char *bytes = outbox->bytes;
    outbox->count = outbox->size = 0;
    for (const struct held_reply *l = outbox->replies; l < outbox->replies + count; l++) {
        struct span reply = {bytes, l->size};
        bytes += l->size;
        if (uv_is_closing((uv_handle_t *)l->output->stream))
            continue;
        int error = output_send(l->output, reply, NULL, SPAN_NONE);
        if (error < 0)
            l->output->on_written(l->output, error);
    }
}

bool outbox_add(struct outbox *outbox, struct output *output, struct span head,
                const struct rope *body)
{
    size_t size = head.n + rope_size(body);
    if (size > OUTBOX_REPLY_MAX)
        return false;
    if (outbox->count == OUTBOX_SLOTS)
        outbox_flush(outbox);

    struct piece pieces[ROPE_PIECES];
    char *to = mempcpy(outbox->bytes + outbox->size, head.p, head.n);
    for (size_t i = 0, count = rope_pieces(body, pieces); i < count; i++)
        to = mempcpy(to, pieces[i].bytes.p, pieces[i].bytes.n);
    outbox->size += size;
    outbox->replies[outbox->count++] = (struct held_reply){output, size};
    return true;
}

static void on_turn_end(uv_check_t *handle)
{
    outbox_flush(CONTAINER_OF(handle, struct outbox, turn_end));
}

void outbox_init(struct outbox *outbox)
{
    uv_check_init(uv_default_loop(), &outbox->turn_end);
    uv_check_start(&outbox->turn_end, on_turn_end);
}

void outbox_close(struct outbox *outbox)
{
    uv_close((uv_handle_t *)&outbox->turn_end, NULL);
}
