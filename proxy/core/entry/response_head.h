/*
 * The numbers that open the first part of a tool's entry. They are stored as the id, a count, and
 * that many varints, so they mean the same on every machine.
 *
 * A new field or flag needs no new format version, provided that it goes last and that 0 means what
 * held without it. Older entries then read as 0, and an older proxy treats an entry that uses it as
 * a miss.
 */
#pragma once

#include "base/buf.h"

enum {
    HEAD_PASSTHROUGH = 1 << 0,
    HEAD_NO_CACHE = 1 << 1,
    HEAD_TRUNCATED = 1 << 2,
    HEAD_WITH_BLOCKS = 1 << 3,
    HEAD_ANSWER_COMPRESSED = 1 << 4,
    HEAD_HAS_BODY = 1 << 9, /* the first flag that version 0.1 does not know: see upgrade.c */
    HEAD_FLAGS_END = 1 << 10,
};

/* Where the fields of a response are within its parts. */
struct response_layout {
    /* The head ends with these two. */
    uint64_t left_out_size, meta_size;

    /* In the body: the `]` of an MCP result's content, and the envelope or structuredContent. */
    uint64_t content_end, json_at, json_size;

    /* Where the body has that JSON a second time, as a string. An entry leaves this copy out. */
    uint64_t quoted_at, quoted_size;

    /* The answer has these in order, but for a payload that the body has at `payload_at`. */
    uint64_t members_size, blocks_size, upstream_size, text_size, layout_size, payload_size;
    uint64_t payload_at;

    /* These two are from before compression. The second is 0 unless the body is compressed. */
    uint64_t original_size, small_size;
};

/* Every member is a uint64_t. */
struct response_head {
    uint64_t id;
    uint64_t flags, timestamp_ms, execution_time_ms, code, answer_format;
    uint64_t tokens, minimum, max_tokens, model, vocabularies, view_format, structured;
    uint64_t keep, original_status, original_tokens;
    struct response_layout layout;
};

void response_head_write(struct buf *out, const struct response_head *head);

/* Takes the head from the front of `bytes`. False if it is malformed, or has a field or flag that
 * this version does not know. */
bool response_head_read(struct response_head *head, struct span *bytes);
