/* The parts of a stored response, in both formats: whatever its head says, every field that is read
 * lies within them, and a head that is accepted is written back with the same numbers. */
#include <assert.h>

#include "cache/response_head.h"
#include "proxy/core/entry/cached_response.h"
#include "tests/fuzz/fuzz.h"

static void write_back(struct span bytes, bool is_format_1)
{
    struct response_head head, again;
    if (!response_head_read(&head, &bytes, is_format_1))
        return;
    struct buf written = {0};
    response_head_write(&written, &head);
    bytes = buf_span(&written);
    assert(response_head_read(&again, &bytes, false) && bytes.n == 0);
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

/* As a hit does: the head alone, then a copy of all parts. */
static void serve(const struct span parts[ENTRY_PARTS], bool is_format_1)
{
    struct cached_response r = {.parts[PART_HEAD] = parts[PART_HEAD], .is_format_1 = is_format_1};
    if (!cached_response_read(&r))
        return;
    memcpy(r.parts, parts, sizeof r.parts);
    cached_response_copy(&r, true);
    if (cached_response_read(&r))
        assert_within(&r);
    cached_response_free(&r);
}

/* The input is each part after one byte that gives its size. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span rest = {(const char *)data, size}, parts[ENTRY_PARTS] = {0};
    for (size_t i = 0; i < ENTRY_PARTS && rest.n > 0; i++) {
        size_t n = (uint8_t)rest.p[0] < rest.n ? (uint8_t)rest.p[0] : rest.n - 1;
        parts[i] = (struct span){rest.p + 1, n};
        rest = span_after(rest, n + 1);
    }
    for (int is_format_1 = 0; is_format_1 <= 1; is_format_1++) {
        write_back(parts[PART_HEAD], is_format_1);
        serve(parts, is_format_1);
    }
    return 0;
}
