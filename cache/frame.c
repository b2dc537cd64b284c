/* docs/store.md describes both layouts. A change to them needs a new FORMAT_VERSION. */
#include "cache/frame.h"

#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* makes XXH3_64bits() use the widest vectors of this processor */
#else
#include <xxhash.h>
#endif

#include "cache/codec.h"

#define MAGIC SPAN("EMP\2")

enum { ROLE_MASK = 3, FLAG_FORMAT_1 = 4, TAG_COUNT_SHIFT = 3 };
enum { FIELDS_MAX = 64 + (7 + 2 * ENTRY_PARTS) * VARINT_MAX, FORMAT_1_PARTS = 4 };

uint64_t checksum_of(struct span bytes)
{
    return XXH3_64bits(bytes.p, bytes.n);
}

void frame_set_checksums(struct frame *frame)
{
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        frame->entry.checksums[i] = checksum_of(frame->entry.parts[i]);
}

bool frame_part_is_intact(const struct entry *entry, size_t index)
{
    struct span part = entry->parts[index];
    return part.n == 0 || checksum_of(part) == entry->checksums[index];
}

/* All that lies between the header's checksum and the endpoint's name. */
static char *write_fields(const struct frame *frame, char *at)
{
    const struct entry *entry = &frame->entry;
    at = encode_bytes(at, key_span(&frame->key));
    at = encode_u64(at, entry->id);
    at = encode_u64(at, entry->generations.writes);
    at = encode_u64(at, entry->generations.watches);
    at = encode_u64(at, entry->stored.boot_id);
    at = encode_varint(at, entry->stored.boot_ms);
    at = encode_varint(at, entry->stored.wall_ms);
    at = encode_varint(at, frame->role | (entry->is_format_1 ? FLAG_FORMAT_1 : 0) |
                               entry->tags.n / TAG_ID_SIZE << TAG_COUNT_SHIFT);
    at = encode_varint(at, entry->ttl_ms);
    at = encode_varint(at, entry->serve_ms);
    at = encode_varint(at, entry->keep_ms);
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        at = encode_varint(at, entry->parts[i].n);
        if (entry->parts[i].n > 0)
            at = encode_u64(at, entry->checksums[i]);
    }
    return encode_varint(at, entry->endpoint.n);
}

size_t frame_size(const struct frame *frame)
{
    char fields[FIELDS_MAX];
    size_t size = MAGIC.n + sizeof(uint64_t) + (size_t)(write_fields(frame, fields) - fields) +
                  frame->entry.endpoint.n + frame->entry.tags.n;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        size += frame->entry.parts[i].n;
    return size;
}

void frame_write(const struct frame *frame, char *out)
{
    char *checksum = encode_bytes(out, MAGIC), *fields = checksum + sizeof(uint64_t);
    char *at = encode_bytes(write_fields(frame, fields), frame->entry.endpoint);
    at = encode_bytes(at, frame->entry.tags);
    encode_u64(checksum, checksum_of(span_between(fields, at)));
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        at = encode_bytes(at, frame->entry.parts[i]);
}

/* Verifies the header, which has been read from `fields` on, and reads the parts. */
static bool read_rest(struct entry *entry, struct decoder *in, const char *fields,
                      uint64_t checksum, const uint64_t *part_sizes)
{
    if (in->failed || checksum != checksum_of(span_between(fields, in->rest.p)))
        return false;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        entry->parts[i] = decode_bytes(in, part_sizes[i]);
    return !in->failed && in->rest.n == 0;
}

static bool read_format_2(struct frame *frame, struct span bytes)
{
    struct entry *entry = &frame->entry;
    struct decoder in = {bytes};
    if (!span_equal(decode_bytes(&in, MAGIC.n), MAGIC))
        return false;
    uint64_t checksum = decode_u64(&in), sizes[ENTRY_PARTS];
    struct span key = decode_bytes(&in, sizeof frame->key);
    encode_bytes((char *)frame->key.bytes, key);
    entry->id = decode_u64(&in);
    entry->generations = (struct generations){.writes = decode_u64(&in)};
    entry->generations.watches = decode_u64(&in);
    entry->stored.boot_id = decode_u64(&in);
    entry->stored.boot_ms = decode_varint(&in);
    entry->stored.wall_ms = decode_varint(&in);
    uint64_t flags = decode_varint(&in);
    frame->role = flags & ROLE_MASK;
    entry->is_format_1 = flags & FLAG_FORMAT_1;
    entry->ttl_ms = decode_varint(&in);
    entry->serve_ms = decode_varint(&in);
    entry->keep_ms = decode_varint(&in);
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        sizes[i] = decode_varint(&in);
        entry->checksums[i] = sizes[i] > 0 ? decode_u64(&in) : 0;
    }
    entry->endpoint = decode_bytes(&in, decode_varint(&in));
    entry->tags = decode_bytes(&in, (flags >> TAG_COUNT_SHIFT) * TAG_ID_SIZE);
    entry->next_purge = 0;
    return read_rest(entry, &in, key.p, checksum, sizes);
}

/* In the byte order of the machine that wrote it. */
struct format_1_header {
    uint64_t checksum;
    struct key storage_key;
    uint64_t id, wall_ms, boot_ms, boot_id, writes, watches, ttl_ms, serve_ms, keep_ms;
    uint64_t part_sizes[FORMAT_1_PARTS], part_checksums[FORMAT_1_PARTS];
    uint32_t endpoint_size, role;
};

_Static_assert(sizeof(struct format_1_header) == 184, "as released");

static bool read_format_1(struct frame *frame, struct span bytes)
{
    struct format_1_header header;
    if (bytes.n < sizeof header)
        return false;
    memcpy(&header, bytes.p, sizeof header); /* LMDB aligns values to two bytes only */
    frame->key = header.storage_key;
    frame->role = header.role;
    frame->entry = (struct entry){
        .id = header.id,
        .stored = {header.wall_ms, header.boot_ms, header.boot_id},
        .generations = {header.writes, header.watches},
        .ttl_ms = header.ttl_ms,
        .serve_ms = header.serve_ms,
        .keep_ms = header.keep_ms,
        .is_format_1 = true,
    };
    uint64_t sizes[ENTRY_PARTS] = {0};
    memcpy(sizes, header.part_sizes, sizeof header.part_sizes);
    memcpy(frame->entry.checksums, header.part_checksums, sizeof header.part_checksums);
    struct decoder in = {span_after(bytes, sizeof header)};
    frame->entry.endpoint = decode_bytes(&in, header.endpoint_size);
    return read_rest(&frame->entry, &in, bytes.p + sizeof header.checksum, header.checksum, sizes);
}

bool frame_read(struct frame *frame, struct span bytes)
{
    frame->bytes = bytes;
    return (read_format_2(frame, bytes) || read_format_1(frame, bytes)) &&
           frame->role <= FRAME_KEYLESS;
}

bool frame_export(struct buf *out, const struct key *key, const struct entry *entry)
{
    if (entry->is_format_1)
        return false;
    struct frame frame = {.role = key != NULL ? FRAME_CURRENT : FRAME_KEYLESS, .entry = *entry};
    if (key != NULL)
        frame.key = *key;
    frame.entry.tags = SPAN_NONE;
    frame.entry.stored = (struct moment){.wall_ms = entry->stored.wall_ms};
    frame_set_checksums(&frame);
    size_t size = frame_size(&frame);
    frame_write(&frame, buf_room(out, size));
    out->n += size;
    return true;
}

bool frame_import(struct frame *frame, struct span bytes, uint64_t age_ms, struct moment now)
{
    struct entry *entry = &frame->entry;
    if (!frame_read(frame, bytes) || entry->is_format_1 || entry->id == 0 || age_ms > now.wall_ms)
        return false;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        if (!frame_part_is_intact(entry, i))
            return false;
    /* An answer from before this boot gets its age from the wall clock, which shows more. */
    uint64_t boot_ms = now.boot_ms > age_ms ? now.boot_ms - age_ms : 0;
    entry->stored = (struct moment){now.wall_ms - age_ms, boot_ms, now.boot_id};
    return true;
}
