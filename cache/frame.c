#include "cache/frame.h"

#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* makes XXH3_64bits() use the widest vectors of this processor */
#else
#include <xxhash.h>
#endif

/* In the machine's byte order, as LMDB's own pages are. A change needs a new FORMAT_VERSION. */
struct header {
    uint64_t checksum; /* of the rest of the header and the endpoint's name */
    struct key storage_key;
    uint64_t id;
    struct moment stored;
    struct generations generations;
    uint64_t ttl_ms, serve_ms, keep_ms;
    uint64_t part_sizes[ENTRY_PARTS], part_checksums[ENTRY_PARTS];
    uint32_t endpoint_size, role;
};

_Static_assert(sizeof(struct header) == 184, "docs/store.md describes this layout");

uint64_t checksum_of(struct span bytes)
{
    return XXH3_64bits(bytes.p, bytes.n);
}

static uint64_t header_checksum(const char *start, size_t endpoint_size)
{
    return checksum_of(span_between(start + offsetof(struct header, storage_key),
                                    start + sizeof(struct header) + endpoint_size));
}

void frame_set_checksums(struct frame *frame)
{
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        frame->entry.checksums[i] = checksum_of(frame->entry.parts[i]);
}

size_t frame_size(const struct frame *frame)
{
    size_t size = sizeof(struct header) + frame->entry.endpoint.n;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        size += frame->entry.parts[i].n;
    return size;
}

static char *append(char *at, struct span bytes)
{
    return bytes.n > 0 ? mempcpy(at, bytes.p, bytes.n) : at;
}

void frame_write(const struct frame *frame, char *out)
{
    const struct entry *entry = &frame->entry;
    struct header header = {
        .storage_key = frame->storage_key,
        .id = entry->id,
        .stored = entry->stored,
        .generations = entry->generations,
        .ttl_ms = entry->ttl_ms,
        .serve_ms = entry->serve_ms,
        .keep_ms = entry->keep_ms,
        .endpoint_size = (uint32_t)entry->endpoint.n,
        .role = frame->role,
    };
    char *at = append(out + sizeof header, entry->endpoint);
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        header.part_sizes[i] = entry->parts[i].n;
        header.part_checksums[i] = entry->checksums[i];
        at = append(at, entry->parts[i]);
    }
    memcpy(out, &header, sizeof header);
    header.checksum = header_checksum(out, entry->endpoint.n);
    memcpy(out, &header.checksum, sizeof header.checksum);
}

bool frame_read(struct frame *frame, struct span bytes)
{
    struct header header;
    if (bytes.n < sizeof header)
        return false;
    memcpy(&header, bytes.p, sizeof header); /* LMDB aligns values to two bytes only */
    struct span rest = span_after(bytes, sizeof header);
    if (header.endpoint_size > rest.n || header.role > FRAME_KEYLESS ||
        header.checksum != header_checksum(bytes.p, header.endpoint_size))
        return false;

    struct entry *entry = &frame->entry;
    frame->storage_key = header.storage_key;
    frame->bytes = bytes;
    frame->role = header.role;
    entry->id = header.id;
    entry->stored = header.stored;
    entry->generations = header.generations;
    entry->ttl_ms = header.ttl_ms;
    entry->serve_ms = header.serve_ms;
    entry->keep_ms = header.keep_ms;
    entry->endpoint = (struct span){rest.p, header.endpoint_size};
    rest = span_after(rest, header.endpoint_size);
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        size_t size = header.part_sizes[i];
        if (header.part_sizes[i] > rest.n)
            return false;
        entry->parts[i] = size > 0 ? (struct span){rest.p, size} : SPAN_NONE;
        entry->checksums[i] = header.part_checksums[i];
        rest = span_after(rest, size);
    }
    return rest.n == 0;
}

bool frame_part_is_whole(const struct entry *entry, size_t index)
{
    return checksum_of(entry->parts[index]) == entry->checksums[index];
}
