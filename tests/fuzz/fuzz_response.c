/* The parts of a stored response, of every version: whatever its head says, every field that is
 * read lies within them, and a head that is accepted is written back with the same numbers. */
#include <assert.h>

#include "proxy/core/entry/cached_response.h"
#include "tests/fuzz/fuzz.h"

/* The proxy asks max_memory before it loads an entry. */
enum { LOAD_MAX = 1 << 20 };

static void write_back(struct span bytes)
{
    struct response_head head, again;
    if (!response_head_read(&head, &bytes))
        return;
    struct buf written = {0};
    response_head_write(&written, &head);
    bytes = buf_span(&written);
    assert(response_head_read(&again, &bytes) && bytes.n == 0);
    assert(memcmp(&head, &again, sizeof head) == 0);
    buf_free(&written);
}

static void assert_within(const struct cached_response *r)
{
    const struct answer *a = &r->answer;
    const struct span all = r->owner->bytes;
    const struct span fields[] = {r->meta,     r->members, r->envelope, r->left_out, a->payload,
                                  a->upstream, a->text,    a->blocks,   a->layout};
    for (size_t i = 0; i < COUNT(fields); i++)
        assert(fields[i].n == 0 || (fields[i].p >= all.p && fields[i].n <= all.n &&
                                    (size_t)(fields[i].p - all.p) <= all.n - fields[i].n));
}

/* As a hit does: the head alone, then a copy of the parts. */
static void serve(const struct entry *entry, enum entry_depth depth)
{
    struct cached_response r;
    if (!cached_response_read_head(&r, entry) ||
        cached_response_size_needed(&r, entry, depth) > LOAD_MAX)
        return;
    if (cached_response_load(&r, entry, depth, NULL))
        assert_within(&r);
    cached_response_free(&r);
}

/* The input is each part after one byte that gives its size. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = {(const char *)data, size};
    struct entry entry = {0};
    for (size_t i = 0; i < ENTRY_PARTS && rest.n > 0; i++) {
        size_t n = (uint8_t)rest.p[0] < rest.n ? (uint8_t)rest.p[0] : rest.n - 1;
        entry.parts[i] = (struct span){rest.p + 1, n};
        rest = span_after(rest, n + 1);
    }
    write_back(entry.parts[0]);
    for (enum entry_depth depth = READ_ENVELOPE; depth <= READ_ORIGINAL; depth++)
        serve(&entry, depth);
    entry.is_format_1 = true;
    serve(&entry, READ_ORIGINAL);
    return 0;
}
