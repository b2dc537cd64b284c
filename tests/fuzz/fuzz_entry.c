/* Frames of both formats, from disk and from the shared store: the decoder stays within any bytes,
 * and what it accepts is written back unchanged. */
#include <assert.h>

#include "cache/codec.h"
#include "cache/frame.h"
#include "tests/fuzz/fuzz.h"

/* See docs/store.md. */
enum { FORMAT_1_ENDPOINT_SIZE_AT = 176, FORMAT_1_HEADER_SIZE = 184 };
enum { CHECKSUM_AT = 4, KEY_AT = 12, VARINTS_AT = 76, VARINTS_BEFORE_PARTS = 6 };
enum { FLAGS_INDEX = 2, TAG_COUNT_UNIT = 8 };

static void decode(struct span bytes)
{
    struct frame frame, again;
    frame_import(&frame, bytes, 0, moment_now());
    if (!frame_read(&frame, bytes))
        return;
    size_t size = frame_size(&frame);
    char *written = xmalloc(size);
    frame_write(&frame, written);
    assert(frame_read(&again, (struct span){written, size}));
    assert(again.role == frame.role && again.entry.is_format_1 == frame.entry.is_format_1);
    assert(span_equal(key_span(&again.key), key_span(&frame.key)));
    assert(memcmp(&again.entry, &frame.entry, offsetof(struct entry, endpoint)) == 0);
    assert(span_equal(again.entry.endpoint, frame.entry.endpoint));
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        assert(span_equal(again.entry.parts[i], frame.entry.parts[i]));
        assert(frame_part_is_intact(&again.entry, i) == frame_part_is_intact(&frame.entry, i));
    }
    assert(frame.entry.is_format_1 || span_equal(bytes, (struct span){written, size}));
    free(written);
}

/* A mutation almost never gets past the header's checksum, so it is also tried with a right one. */
static void decode_with_checksum(struct span bytes, size_t checksum_at, uint64_t checksum)
{
    char *copy = memcpy(xmalloc(bytes.n), bytes.p, bytes.n);
    memcpy(copy + checksum_at, &checksum, sizeof checksum);
    decode((struct span){copy, bytes.n});
    free(copy);
}

static void decode_as_format_1(struct span bytes)
{
    uint32_t endpoint_size;
    if (bytes.n < FORMAT_1_HEADER_SIZE)
        return;
    memcpy(&endpoint_size, bytes.p + FORMAT_1_ENDPOINT_SIZE_AT, sizeof endpoint_size);
    if (endpoint_size > bytes.n - FORMAT_1_HEADER_SIZE)
        return;
    const char *end = bytes.p + FORMAT_1_HEADER_SIZE + endpoint_size;
    decode_with_checksum(bytes, 0, checksum_of(span_between(bytes.p + sizeof(uint64_t), end)));
}

static void decode_as_format_2(struct span bytes)
{
    struct decoder in = {bytes};
    decode_bytes(&in, VARINTS_AT);
    uint64_t varints[VARINTS_BEFORE_PARTS];
    for (size_t i = 0; i < VARINTS_BEFORE_PARTS; i++)
        varints[i] = decode_varint(&in);
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        if (decode_varint(&in) > 0)
            decode_u64(&in);
    decode_bytes(&in, decode_varint(&in));
    decode_bytes(&in, varints[FLAGS_INDEX] / TAG_COUNT_UNIT * TAG_ID_SIZE);
    if (!in.failed)
        decode_with_checksum(bytes, CHECKSUM_AT,
                             htole64(checksum_of(span_between(bytes.p + KEY_AT, in.rest.p))));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {(const char *)data, size};
    decode(bytes);
    decode_as_format_1(bytes);
    decode_as_format_2(bytes);
    return 0;
}
