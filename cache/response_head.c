#include "cache/response_head.h"

#include "cache/codec.h"

enum { FIELDS = sizeof(struct response_head) / sizeof(uint64_t) - 1 };

union head_words {
    struct response_head head;
    struct {
        uint64_t id, fields[FIELDS];
    };
};

/* In the byte order of the machine that wrote it. */
struct format_1_head {
    uint64_t id, timestamp_ms, execution_time_ms, tokens, minimum, max_tokens;
    uint64_t members_size, blocks_size, upstream_size, text_size, payload_size, payload_at;
    int32_t code;
    uint8_t format, model, vocabularies, flags;
};

void response_head_write(struct buf *out, const struct response_head *head)
{
    union head_words words = {*head};
    size_t count = FIELDS;
    while (count > 0 && words.fields[count - 1] == 0)
        count--;
    char *start = buf_room(out, sizeof words.id + (count + 1) * VARINT_MAX);
    char *at = encode_varint(encode_u64(start, words.id), count);
    for (size_t i = 0; i < count; i++)
        at = encode_varint(at, words.fields[i]);
    out->n += (size_t)(at - start);
}

static struct response_head read_format_2(struct decoder *in)
{
    union head_words words = {{.id = decode_u64(in)}};
    uint64_t count = decode_varint(in);
    if (count > FIELDS)
        count = decode_fail(in);
    for (size_t i = 0; i < count; i++)
        words.fields[i] = decode_varint(in);
    return words.head;
}

static struct response_head read_format_1(struct decoder *in)
{
    struct format_1_head old = {0};
    encode_bytes((char *)&old, decode_bytes(in, sizeof old));
    return (struct response_head){
        .id = old.id,
        .flags = old.flags,
        .timestamp_ms = old.timestamp_ms,
        .execution_time_ms = old.execution_time_ms,
        .code = (uint64_t)old.code,
        .format = old.format,
        .tokens = old.tokens,
        .minimum = old.minimum,
        .max_tokens = old.max_tokens,
        .model = old.model,
        .vocabularies = old.vocabularies,
        .members_size = old.members_size,
        .blocks_size = old.blocks_size,
        .upstream_size = old.upstream_size,
        .text_size = old.text_size,
        .payload_size = old.payload_size,
        .payload_at = old.payload_at,
    };
}

bool response_head_read(struct response_head *head, struct span *bytes, bool is_format_1)
{
    struct decoder in = {*bytes};
    *head = is_format_1 ? read_format_1(&in) : read_format_2(&in);
    *bytes = in.rest;
    return !in.failed && head->flags < HEAD_FLAGS_END;
}
