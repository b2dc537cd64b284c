/* Reads the entries of older versions. Nothing else knows their parts. */
#include "proxy/core/entry/cached_response.h"

#include "cache/codec.h"
#include "proxy/core/entry/compress.h"
#include "json/json.h"

/* The content held the result's members, and then the envelope as a string. */
enum { OLD_HEAD, OLD_CONTENT, OLD_ENVELOPE, OLD_ANSWER, OLD_ORIGINAL };

enum {
    OLD_PASSTHROUGH = 1 << 0,
    OLD_NO_CACHE = 1 << 1,
    OLD_COMPACT = 1 << 6, /* the head's numbers are followed by a line that is of no use now */
    OLD_PACKED = 1 << 7,  /* no content is stored, and the envelope is abbreviated */
};

/* The envelope's part has this, or as many other bytes, around the envelope. */
#define ENVELOPE_OPENING "],\"structuredContent\":"
#define ENVELOPE_CLOSING "}}"

struct old_head {
    uint64_t id, flags, timestamp_ms, execution_time_ms, code, format;
    uint64_t tokens, minimum, max_tokens, model, vocabularies;
    uint64_t members_size, blocks_size, upstream_size, text_size, payload_size, payload_at;
    uint64_t original_size, original_status, layout_size, original_tokens;
};

/* In the byte order of the machine that wrote it. */
struct format_1_head {
    uint64_t id, timestamp_ms, execution_time_ms, tokens, minimum, max_tokens;
    uint64_t members_size, blocks_size, upstream_size, text_size, payload_size, payload_at;
    int32_t code;
    uint8_t format, model, vocabularies, flags;
};

static bool read_format_1(struct old_head *head, struct span *bytes)
{
    struct format_1_head old;
    if (bytes->n < sizeof old)
        return false;
    memcpy(&old, bytes->p, sizeof old);
    *bytes = span_after(*bytes, sizeof old);
    *head = (struct old_head){
        .id = old.id,
        .flags = old.flags,
        .timestamp_ms = old.timestamp_ms,
        .execution_time_ms = old.execution_time_ms,
        .code = (uint64_t)old.code,
        .format = old.format,
        .members_size = old.members_size,
        .blocks_size = old.blocks_size,
        .upstream_size = old.upstream_size,
        .text_size = old.text_size,
        .payload_size = old.payload_size,
        .payload_at = old.payload_at,
    };
    return true;
}

/* The numbers were encoded as they are now, but had other meanings after the flags. */
static bool read_format_2(struct old_head *head, struct span *bytes)
{
    struct response_head words;
    _Static_assert(sizeof *head <= sizeof words, "heads only grow");
    bool is_read = response_head_read(&words, bytes);
    memcpy(head, &words, sizeof *head);
    return is_read && head->flags < HEAD_HAS_BODY && head->original_size <= UINT32_MAX;
}

/* Also finds the upstream's `_meta`. */
static bool read_head(struct old_head *head, struct span *meta, const struct entry *entry)
{
    *meta = entry->parts[OLD_HEAD];
    if (!(entry->is_format_1 ? read_format_1 : read_format_2)(head, meta))
        return false;
    if (head->flags & OLD_COMPACT)
        span_cut(meta, '\n');
    return true;
}

bool upgrade_read_head(struct cached_response *r, const struct entry *entry)
{
    struct old_head head;
    struct span meta;
    if (!read_head(&head, &meta, entry))
        return false;
    *r = (struct cached_response){
        .layout.original_size = head.original_size,
        .id = head.id,
        .timestamp_ms = head.timestamp_ms,
        .execution_time_ms = head.execution_time_ms,
        .answer = {.code = (int)head.code, .format = head.format},
        .passthrough = head.flags & OLD_PASSTHROUGH,
        .no_cache = head.flags & OLD_NO_CACHE,
        .is_upgraded = true,
        .original_tokens = head.original_tokens,
    };
    return true;
}

/* In a packed envelope, the nth byte 1 stands for the nth of these phrases. */
static void expand(struct buf *out, struct span abbreviated)
{
    static const char *const phrases[] = {
        "],\"structuredContent\":{\"success\":true,\"data\":",
        ",\"meta\":{\"format\":\"",
        "\",\"endpoint\":\"",
        "\",\"timestamp\":\"",
        "\",\"execution_time_ms\":",
        ",\"result_size_bytes\":",
        ",\"is_truncated\":false,\"token_estimate\":",
        ",\"token_breakdown\":{\"data\":",
        ",\"metadata\":",
        ",\"status\":",
    };
    for (size_t i = 0; i < COUNT(phrases) && span_contains(abbreviated, "\1"); i++) {
        buf_add(out, span_cut(&abbreviated, '\1'));
        buf_add_string(out, phrases[i]);
    }
    buf_add(out, abbreviated);
}

static struct span envelope_in(struct span part)
{
    size_t around = strlen(ENVELOPE_OPENING ENVELOPE_CLOSING);
    return part.n < around ? SPAN_NONE
                           : (struct span){part.p + strlen(ENVELOPE_OPENING), part.n - around};
}

/* Restores the two parts of a packed entry, in `storage`. */
static void unpack(struct span *parts, struct buf storage[2])
{
    expand(&storage[0], parts[OLD_ENVELOPE]);
    parts[OLD_ENVELOPE] = buf_span(&storage[0]);
    buf_add_string(&storage[1], "\"content\":[{\"type\":\"text\",\"text\":");
    js_quote(&storage[1], envelope_in(parts[OLD_ENVELOPE]));
    buf_add_char(&storage[1], '}');
    parts[OLD_CONTENT] = buf_span(&storage[1]);
}

static bool read_answer(struct answer *answer, const struct old_head *head,
                        const struct span *parts)
{
    struct decoder in = {parts[OLD_ANSWER]};
    answer->blocks = decode_bytes(&in, head->blocks_size);
    answer->upstream = decode_bytes(&in, head->upstream_size);
    answer->text = decode_bytes(&in, head->text_size);
    answer->layout = decode_bytes(&in, head->layout_size);
    if (head->payload_at != 0) {
        in.rest = envelope_in(parts[OLD_ENVELOPE]);
        decode_bytes(&in, head->payload_at);
    }
    answer->payload = decode_bytes(&in, head->payload_size);
    return !in.failed;
}

/* It was compressed against the largest of the other parts. */
static bool read_original(struct buf *out, const struct old_head *head, const struct span *parts)
{
    struct span largest = parts[OLD_CONTENT];
    for (size_t i = OLD_ENVELOPE; i <= OLD_ANSWER; i++)
        largest = parts[i].n > largest.n ? parts[i] : largest;
    return parts[OLD_ORIGINAL].n == 0 ||
           decompress_against(out, parts[OLD_ORIGINAL], largest, head->original_size);
}

bool upgrade_load(struct cached_response *r, const struct entry *entry)
{
    struct old_head head;
    struct span parts[ENTRY_PARTS];
    struct buf unpacked[2] = {0}, members = {0}, original = {0}, body = {0};
    if (!read_head(&head, &r->meta, entry))
        return false;
    memcpy(parts, entry->parts, sizeof parts);
    if (head.flags & OLD_PACKED)
        unpack(parts, unpacked);
    if (head.members_size <= parts[OLD_CONTENT].n && read_answer(&r->answer, &head, parts) &&
        read_original(&original, &head, parts)) {
        buf_add_char(&members, '{');
        buf_add_bytes(&members, parts[OLD_CONTENT].p, head.members_size);
        buf_add_char(&members, '}');
        r->members = buf_span(&members);
        struct original kept = {buf_span(&original), (int)head.original_status};
        cached_response_lay_out(r, &body, parts[OLD_ORIGINAL].n > 0 ? &kept : NULL);
    }
    buf_free(&unpacked[0]);
    buf_free(&unpacked[1]);
    buf_free(&members);
    buf_free(&original);
    return r->owner != NULL;
}
