/* Stored entries: the decoder stays within any bytes, and what it accepts is written back as is. */
#include <assert.h>

#include "base/buf.h"
#include "cache/frame.h"
#include "tests/fuzz/fuzz.h"

enum { ENDPOINT_SIZE_AT = 176, HEADER_SIZE = 184 }; /* see docs/store.md */

static void decode(struct span bytes)
{
    struct frame frame;
    if (!frame_read(&frame, bytes))
        return;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        frame_part_is_whole(&frame.entry, i);
    assert(frame_size(&frame) == bytes.n);
    char *again = xmalloc(bytes.n);
    frame_write(&frame, again);
    assert(memcmp(again, bytes.p, bytes.n) == 0);
    free(again);
}

/* A mutation all but never gets past the header's checksum, so it is also tried with a right one.
 */
static void decode_with_checksum(struct span bytes)
{
    uint32_t endpoint_size;
    if (bytes.n < HEADER_SIZE)
        return;
    memcpy(&endpoint_size, bytes.p + ENDPOINT_SIZE_AT, sizeof endpoint_size);
    if (endpoint_size > bytes.n - HEADER_SIZE)
        return;
    uint64_t checksum =
        checksum_of(span_between(bytes.p + sizeof checksum, bytes.p + HEADER_SIZE + endpoint_size));
    char *copy = memcpy(xmalloc(bytes.n), bytes.p, bytes.n);
    memcpy(copy, &checksum, sizeof checksum);
    decode((struct span){copy, bytes.n});
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {(const char *)data, size};
    decode(bytes);
    decode_with_checksum(bytes);
    return 0;
}
