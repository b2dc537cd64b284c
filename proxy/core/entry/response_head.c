#include "proxy/core/entry/response_head.h"

#include "cache/codec.h"

enum { FIELDS = sizeof(struct response_head) / sizeof(uint64_t) - 1 };

union head_words {
    struct response_head head;
    struct {
        uint64_t id, fields[FIELDS];
    };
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

bool response_head_read(struct response_head *head, struct span *bytes)
{
    struct decoder in = {*bytes};
    union head_words words = {{.id = decode_u64(&in)}};
    uint64_t count = decode_varint(&in);
    if (count > FIELDS)
        count = decode_fail(&in);
    for (size_t i = 0; i < count; i++)
        words.fields[i] = decode_varint(&in);
    *head = words.head;
    *bytes = in.rest;
    return !in.failed && head->flags < HEAD_FLAGS_END;
}
