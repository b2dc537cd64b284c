/* Cursors, and the signed tokens that are also session ids: only what we wrote is accepted, and it
 * reads back as it was written. */
#include <assert.h>

#include "base/signed_token.h"
#include "proxy/core/entry/cursor.h"
#include "tests/fuzz/fuzz.h"

static const struct key ours = {{1}}, theirs = {{2}};

static void try_token(struct span token, struct span bytes, struct buf *scratch)
{
    assert(span_equal(signed_token_read(&ours, token, scratch), bytes));
    assert(signed_token_read(&theirs, token, scratch).p == NULL);
    assert(signed_token_read(&ours, (struct span){token.p, token.n - 1}, scratch).p == NULL);

    char *changed = span_dup(token);
    changed[bytes.n] ^= 1;
    assert(signed_token_read(&ours, (struct span){changed, token.n}, scratch).p == NULL);
    free(changed);
}

static void try_cursor(struct span token, struct buf *scratch)
{
    struct cursor cursor, again;
    if (!cursor_read(&cursor, &ours, token, scratch))
        return;
    struct buf written = {0}, second_scratch = {0};
    cursor_write(&written, &ours, &cursor);
    assert(cursor_read(&again, &ours, buf_span(&written), &second_scratch));
    assert(again.answer_id == cursor.answer_id && again.max_tokens == cursor.max_tokens);
    assert(again.model == cursor.model && again.format == cursor.format);
    assert(cursor.position.n > 0 && span_equal(again.position, cursor.position));
    buf_free(&written);
    buf_free(&second_scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    struct buf token = {0}, scratch = {0};
    assert(signed_token_read(&ours, text, &scratch).p == NULL);

    /* No mutation finds a signature, so the input is also tried with a right one. */
    signed_token_write(&token, &ours, text);
    try_token(buf_span(&token), text, &scratch);
    try_cursor(buf_span(&token), &scratch);
    buf_free(&token);
    buf_free(&scratch);
    return 0;
}
