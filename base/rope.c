#include "base/rope.h"

enum { WORTH_A_REFERENCE = 512 };

/* Two neighbours in one blob are one piece, and so one system call. */
static bool extend_last(struct rope *rope, struct span bytes, const struct blob *owner)
{
    if (owner == NULL || rope->ref_count == 0)
        return false;
    struct piece *last = &rope->refs[rope->ref_count - 1].piece;
    if (rope->refs[rope->ref_count - 1].at != rope->text.n || last->owner != owner ||
        last->bytes.p + last->bytes.n != bytes.p)
        return false;
    last->bytes.n += bytes.n;
    return true;
}

void rope_refer(struct rope *rope, struct span bytes, struct blob *owner)
{
    if (extend_last(rope, bytes, owner))
        return;
    if (bytes.n < WORTH_A_REFERENCE || rope->ref_count == ROPE_REFS) {
        buf_add(&rope->text, bytes);
        return;
    }
    rope->refs[rope->ref_count].at = rope->text.n;
    rope->refs[rope->ref_count++].piece = (struct piece){bytes, owner};
}

size_t rope_size(const struct rope *rope)
{
    size_t size = rope->text.n;
    for (size_t i = 0; i < rope->ref_count; i++)
        size += rope->refs[i].piece.bytes.n;
    return size;
}

size_t rope_pieces(const struct rope *rope, struct piece pieces[ROPE_PIECES])
{
    size_t count = 0, from = 0;
    for (size_t i = 0; i <= rope->ref_count; i++) {
        size_t to = i < rope->ref_count ? rope->refs[i].at : rope->text.n;
        if (to > from)
            pieces[count++] = (struct piece){{rope->text.p + from, to - from}, NULL};
        if (i < rope->ref_count)
            pieces[count++] = rope->refs[i].piece;
        from = to;
    }
    return count;
}

void rope_flatten(struct buf *out, const struct rope *rope)
{
    struct piece pieces[ROPE_PIECES];
    size_t count = rope_pieces(rope, pieces);
    for (size_t i = 0; i < count; i++)
        buf_add(out, pieces[i].bytes);
}

void rope_free(struct rope *rope)
{
    buf_free(&rope->text);
    rope->ref_count = 0;
}
