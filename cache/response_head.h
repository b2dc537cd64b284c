/*
 * The numbers that open a cached response's PART_HEAD. They are stored as the id, a count, and that
 * many varints, so they mean the same on every machine.
 *
 * A new field or flag needs no new format version, provided that it goes last and that 0 means what
 * held without it. Older entries then read as 0, and an older proxy treats an entry that uses it as
 * a miss.
 */
#pragma once

#include "base/buf.h"

enum {
    HEAD_UNTOUCHED = 1 << 0,
    HEAD_NO_CACHE = 1 << 1,
    HEAD_TRUNCATED = 1 << 2,
    HEAD_MARKDOWN = 1 << 3,
    HEAD_WITH_BLOCKS = 1 << 4,
    HEAD_STALE = 1 << 5,
    HEAD_COMPACT = 1 << 6,
    HEAD_PACKED = 1 << 7,
    HEAD_HOLDS_RESOURCES = 1 << 8,
    HEAD_FLAGS_END = 1 << 9,
};

/* Every member is a uint64_t. PART_ANSWER holds the blocks, meta.upstream and meta.text, and then
 * the payload unless `payload_at` says where the envelope has it. */
struct response_head {
    uint64_t id;
    uint64_t flags, timestamp_ms, execution_time_ms, code, format;
    uint64_t tokens, minimum, max_tokens, model, vocabularies;
    uint64_t members_size, blocks_size, upstream_size, text_size, payload_size, payload_at;
    uint64_t original_size, original_status;
    uint64_t layout_size; /* meta.layout, which comes between meta.text and the payload */
    uint64_t original_tokens;
};

void response_head_write(struct buf *out, const struct response_head *head);

/* Takes the head from the front of `bytes`. False if it is malformed, or has a field or flag that
 * this version does not know. */
bool response_head_read(struct response_head *head, struct span *bytes, bool is_format_1);
