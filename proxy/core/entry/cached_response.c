#include "proxy/core/entry/cached_response.h"

#include <assert.h>
#include <sodium.h>
#include <sys/param.h>

#include "cache/codec.h"
#include "proxy/core/entry/compress.h"
#include "json/json.h"

/* The parts of an entry. Its body is in two, around the quoted copy that is left out. */
enum { STORED_HEAD, STORED_BODY, STORED_BODY_REST, STORED_ANSWER, STORED_ORIGINAL };

/* zstd's own frame takes about 20 bytes. */
enum { COMPRESS_FROM = 128 };

/* A small body is mostly these phrases. Compressed against them, with the end of its head, four or
 * five entries fit on a page of LMDB instead of two. They are part of the store's format. */
enum { SMALL_MAX = 1280 };
#define PHRASES                                                                                    \
    SPAN("{\"isError\":false,\"content\":[{\"type\":\"text\",\"text\":\"{\\\"success\\\":true,"    \
         "\\\"data\\\":"                                                                           \
         "}],\"structuredContent\":{\"success\":true,\"data\":,\"meta\":{\"format\":\"json\","     \
         "\"endpoint\":\""                                                                         \
         "\",\"timestamp\":\"20Z\",\"execution_time_ms\":,\"result_size_bytes\":,\"is_"            \
         "truncated\":false,"                                                                      \
         "\"token_estimate\":,\"token_breakdown\":{\"data\":,\"metadata\":,\"status\":5}}}}}")

/* No size in a head is larger, so their sums cannot overflow. */
#define LAYOUT_SIZE_MAX (UINT64_C(1) << 32)

/* In memory the head comes last, since a body is written before its size is known. */
static const enum response_part order[] = {PART_BODY,          PART_ANSWER,      PART_ORIGINAL,
                                           PART_STORED_ANSWER, PART_STORED_BODY, PART_HEAD};

static size_t answer_size(const struct response_layout *at)
{
    return at->members_size + at->blocks_size + at->upstream_size + at->text_size +
           at->layout_size + (at->payload_at == 0 ? at->payload_size : 0);
}

static size_t head_end_size(const struct response_layout *at)
{
    return at->left_out_size + at->meta_size;
}

static bool has_plain_envelope(const struct cached_response *r)
{
    return r->layout.json_size > 0 &&
           (r->view.with_blocks || (!r->passthrough && r->view.structured == STRUCTURED_ENVELOPE));
}

/* Pointing the fields into the parts */

static struct span decode_at(struct decoder *in, struct span part, uint64_t at, uint64_t size)
{
    in->rest = part;
    decode_bytes(in, at);
    return decode_bytes(in, size);
}

static void point_answer(struct cached_response *r, struct decoder *in)
{
    const struct response_layout *at = &r->layout;
    in->rest = r->parts[PART_ANSWER];
    r->members = decode_bytes(in, at->members_size);
    r->answer.blocks = decode_bytes(in, at->blocks_size);
    r->answer.upstream = decode_bytes(in, at->upstream_size);
    r->answer.text = decode_bytes(in, at->text_size);
    r->answer.layout = decode_bytes(in, at->layout_size);
    r->answer.payload = decode_bytes(in, at->payload_at == 0 ? at->payload_size : 0);
}

/* The parts have their sizes, and `owner` holds them in order. False if the layout is beyond them.
 */
static bool point(struct cached_response *r, struct blob *owner)
{
    const struct response_layout *at = &r->layout;
    struct decoder in = {owner->bytes};
    r->owner = owner;
    for (size_t i = 0; i < COUNT(order); i++)
        r->parts[order[i]] = decode_bytes(&in, r->parts[order[i]].n);

    struct span head = r->parts[PART_HEAD], body = r->parts[PART_BODY];
    r->left_out = decode_at(&in, head, head.n - head_end_size(at), at->left_out_size);
    r->meta = decode_bytes(&in, at->meta_size);
    r->answer = (struct answer){.code = r->answer.code, .format = r->answer.format};
    r->members = SPAN_NONE;
    if (r->parts[PART_ANSWER].n > 0)
        point_answer(r, &in);
    if (at->payload_at != 0)
        r->answer.payload = decode_at(&in, body, at->payload_at, at->payload_size);
    if (cached_response_is_passed(r))
        r->members = decode_at(&in, body, 0, body.n - 1);
    struct span json = decode_at(&in, body, at->json_at, at->json_size);
    r->envelope = has_plain_envelope(r) ? json : SPAN_NONE;
    decode_at(&in, body, 0, at->content_end);
    return !in.failed;
}

void cached_response_move(struct cached_response *r, struct blob *copy)
{
    blob_unref(r->owner);
    point(r, copy);
}

/* The body and the answer, which follows it. */
static struct span prefix_of_original(const struct cached_response *r, const char *start)
{
    return (struct span){start, r->parts[PART_BODY].n + r->parts[PART_ANSWER].n};
}

bool cached_response_original(const struct cached_response *r, struct buf *out)
{
    return r->parts[PART_ORIGINAL].n > 0 &&
           decompress_against(out, r->parts[PART_ORIGINAL],
                              prefix_of_original(r, r->owner->bytes.p), r->layout.original_size);
}

/* Writing */

uint64_t entry_id_new(void)
{
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    return id + (id == 0);
}

static void write_head(struct buf *out, const struct cached_response *r)
{
    struct response_head head = {
        .id = r->id,
        .flags = (uint64_t)(HEAD_HAS_BODY | r->passthrough * HEAD_PASSTHROUGH |
                            r->no_cache * HEAD_NO_CACHE | r->truncated * HEAD_TRUNCATED |
                            r->view.with_blocks * HEAD_WITH_BLOCKS |
                            r->is_answer_compressed * HEAD_ANSWER_COMPRESSED),
        .timestamp_ms = r->timestamp_ms,
        .execution_time_ms = r->execution_time_ms,
        .code = (uint64_t)r->answer.code,
        .answer_format = r->answer.format,
        .tokens = r->tokens,
        .minimum = r->minimum,
        .max_tokens = r->view.max_tokens,
        .model = r->view.model,
        .vocabularies = r->view.vocabularies,
        .view_format = r->view.format,
        .structured = r->view.structured,
        .keep = r->keep,
        .original_status = (uint64_t)r->original_status,
        .original_tokens = r->original_tokens,
        .layout = r->layout,
    };
    response_head_write(out, &head);
    buf_add(out, r->left_out);
    buf_add(out, r->meta);
}

static uint64_t add_field(struct buf *out, struct span field)
{
    buf_add(out, field);
    return field.n;
}

static void write_answer(struct buf *out, struct cached_response *r)
{
    struct response_layout *at = &r->layout;
    at->members_size = add_field(out, cached_response_is_passed(r) ? SPAN_NONE : r->members);
    at->blocks_size = add_field(out, r->answer.blocks);
    at->upstream_size = add_field(out, r->answer.upstream);
    at->text_size = add_field(out, r->answer.text);
    at->layout_size = add_field(out, r->answer.layout);
    at->payload_size = r->answer.payload.n;
    buf_add(out, at->payload_at == 0 ? r->answer.payload : SPAN_NONE);
}

static void compress_if_small(struct buf *out, struct cached_response *r)
{
    struct response_layout *at = &r->layout;
    struct span body = r->parts[PART_BODY];
    if (body.n == 0 || body.n - at->quoted_size + head_end_size(at) > SMALL_MAX)
        return;
    struct buf small = {0};
    buf_add_bytes(&small, body.p, at->quoted_at);
    buf_add(&small, span_after(body, at->quoted_at + at->quoted_size));
    buf_add(&small, r->left_out);
    buf_add(&small, r->meta);
    size_t start = out->n;
    compress_lightly(out, buf_span(&small), PHRASES);
    r->parts[PART_STORED_BODY].n = out->n - start;
    at->small_size = small.n;
    buf_free(&small);
}

/* `bytes` holds the body and the answer. A body that was cut is no use as a prefix, and its cursors
 * are going to read the answer, so that stays plain. */
static void write_compressed(struct buf *bytes, struct cached_response *r, struct span original)
{
    struct span *parts = r->parts;
    struct buf compressed = {0};
    parts[PART_BODY].p = bytes->p;
    parts[PART_ANSWER] = span_after(buf_span(bytes), parts[PART_BODY].n);
    r->is_answer_compressed =
        !r->truncated && parts[PART_BODY].n > 0 && parts[PART_ANSWER].n >= COMPRESS_FROM;
    compress_against(&compressed, original, prefix_of_original(r, bytes->p));
    parts[PART_ORIGINAL].n = compressed.n;
    if (r->is_answer_compressed)
        compress_against(&compressed, parts[PART_ANSWER], parts[PART_BODY]);
    parts[PART_STORED_ANSWER].n = compressed.n - parts[PART_ORIGINAL].n;
    compress_if_small(&compressed, r);
    buf_add(bytes, buf_span(&compressed));
    buf_free(&compressed);
}

void cached_response_lay_out(struct cached_response *r, struct buf *body,
                             const struct original *original)
{
    memset(r->parts, 0, sizeof r->parts);
    r->parts[PART_BODY].n = body->n;
    write_answer(body, r);
    r->parts[PART_ANSWER].n = body->n - r->parts[PART_BODY].n;
    r->is_answer_compressed = false;
    r->layout.left_out_size = r->left_out.n;
    r->layout.meta_size = r->meta.n;
    if (original != NULL)
        write_compressed(body, r, original->bytes);
    r->original_status = original != NULL ? original->status : 0;
    r->layout.original_size = original != NULL ? original->bytes.n : 0;

    size_t head_at = body->n;
    write_head(body, r);
    r->parts[PART_HEAD].n = body->n - head_at;
    bool is_within = point(r, blob_take(body));
    assert(is_within);
}

void cached_response_to_entry(const struct cached_response *r, struct entry *entry)
{
    const struct response_layout *at = &r->layout;
    struct span body = r->parts[PART_BODY];
    entry->parts[STORED_HEAD] = r->parts[PART_HEAD];
    entry->parts[STORED_BODY] = (struct span){body.p, at->quoted_at};
    entry->parts[STORED_BODY_REST] = span_after(body, at->quoted_at + at->quoted_size);
    entry->parts[STORED_ANSWER] =
        r->parts[r->is_answer_compressed ? PART_STORED_ANSWER : PART_ANSWER];
    entry->parts[STORED_ORIGINAL] = r->parts[PART_ORIGINAL];
    if (at->small_size > 0) {
        entry->parts[STORED_HEAD].n -= head_end_size(at);
        entry->parts[STORED_BODY] = r->parts[PART_STORED_BODY];
        entry->parts[STORED_BODY_REST] = SPAN_NONE;
    }
}

/* Reading */

static bool is_plausible(const struct response_head *head, const struct entry *entry)
{
    const struct response_layout *at = &head->layout;
    uint64_t all = at->left_out_size | at->meta_size | at->content_end | at->json_at |
                   at->json_size | at->quoted_at | at->quoted_size | at->members_size |
                   at->blocks_size | at->upstream_size | at->text_size | at->layout_size |
                   at->payload_size | at->payload_at | at->original_size;
    if (all >= LAYOUT_SIZE_MAX || at->small_size > SMALL_MAX)
        return false;
    return at->small_size > 0 ? at->quoted_at + head_end_size(at) <= at->small_size
                              : at->quoted_at == entry->parts[STORED_BODY].n &&
                                    head_end_size(at) <= entry->parts[STORED_HEAD].n;
}

bool cached_response_read_head(struct cached_response *r, const struct entry *entry)
{
    struct response_head head;
    struct span bytes = entry->parts[STORED_HEAD];
    if (entry->is_format_1 || !response_head_read(&head, &bytes) || !(head.flags & HEAD_HAS_BODY))
        return upgrade_read_head(r, entry);
    *r = (struct cached_response){
        .layout = head.layout,
        .id = head.id,
        .timestamp_ms = head.timestamp_ms,
        .execution_time_ms = head.execution_time_ms,
        .answer = {.code = (int)head.code, .format = head.answer_format},
        .passthrough = head.flags & HEAD_PASSTHROUGH,
        .no_cache = head.flags & HEAD_NO_CACHE,
        .is_answer_compressed = head.flags & HEAD_ANSWER_COMPRESSED,
        .keep = head.keep,
        .original_status = (int)head.original_status,
        .original_tokens = head.original_tokens,
        .view = {.max_tokens = head.max_tokens,
                 .model = head.model,
                 .vocabularies = (unsigned)head.vocabularies,
                 .format = head.view_format,
                 .structured = head.structured,
                 .with_blocks = head.flags & HEAD_WITH_BLOCKS},
        .tokens = head.tokens,
        .truncated = head.flags & HEAD_TRUNCATED,
        .minimum = head.minimum,
    };
    return is_plausible(&head, entry);
}

size_t cached_response_parts_needed(const struct cached_response *head, enum entry_depth depth)
{
    if (head->is_upgraded || depth == READ_ORIGINAL)
        return ENTRY_PARTS;
    return depth == READ_ANSWER ? STORED_ORIGINAL : STORED_ANSWER;
}

size_t cached_response_size_needed(const struct cached_response *head, const struct entry *entry,
                                   enum entry_depth depth)
{
    const struct span *stored = entry->parts;
    size_t size = head_end_size(&head->layout) + head->layout.small_size;
    if (head->is_upgraded)
        return size + stored[1].n + stored[2].n + stored[3].n + head->layout.original_size;
    if (depth == READ_ENVELOPE)
        return size + head->layout.json_size;
    size += stored[STORED_BODY].n + head->layout.quoted_size + stored[STORED_BODY_REST].n;
    if (depth >= READ_ANSWER)
        size += MAX(answer_size(&head->layout), stored[STORED_ANSWER].n);
    return size + (depth == READ_ORIGINAL ? stored[STORED_ORIGINAL].n : 0);
}

/* The envelope or structuredContent within a stored body. Absent if it is not there. */
static struct span stored_json(const struct response_layout *at, const struct entry *entry)
{
    struct decoder in = {0};
    if (at->json_at < at->quoted_at)
        return decode_at(&in, entry->parts[STORED_BODY], at->json_at, at->json_size);
    return decode_at(&in, entry->parts[STORED_BODY_REST],
                     at->json_at - at->quoted_at - at->quoted_size, at->json_size);
}

/* Makes the envelope the whole of the body. */
static void load_envelope(struct buf *out, struct cached_response *r, const struct entry *entry)
{
    struct response_layout *at = &r->layout;
    buf_add(out, stored_json(at, entry));
    at->payload_at -= at->payload_at != 0 ? at->json_at : 0;
    at->json_at = at->content_end = at->quoted_at = at->quoted_size = 0;
    r->view.with_blocks = true;
}

static bool load_body(struct buf *out, const struct response_layout *at, const struct entry *entry)
{
    buf_add(out, entry->parts[STORED_BODY]);
    if (at->quoted_size > 0)
        js_quote(out, stored_json(at, entry));
    bool is_same = out->n == at->quoted_at + at->quoted_size;
    buf_add(out, entry->parts[STORED_BODY_REST]);
    return is_same;
}

/* `out` holds the body, and has room for the answer, so the prefix does not move. */
static bool load_answer(struct buf *out, const struct cached_response *r, struct span stored)
{
    size_t size = answer_size(&r->layout);
    assert(out->capacity - out->n >= size);
    if (r->is_answer_compressed)
        return decompress_against(out, stored, buf_span(out), size);
    buf_add(out, stored);
    return stored.n == size;
}

/* A body that is stored whole goes from the map to the file, and takes no memory on the way. */
static struct blob *load_into_file(struct cached_response *r, const struct entry *entry,
                                   const char *dir)
{
    r->parts[PART_BODY].n = entry->parts[STORED_BODY_REST].n;
    return blob_in_file(
        dir, (struct span[]){entry->parts[STORED_BODY_REST], entry->parts[STORED_HEAD]}, 2);
}

/* NULL if the parts disagree with the head. */
static struct blob *load_parts(struct cached_response *r, const struct entry *entry,
                               enum entry_depth depth, const char *dir)
{
    struct buf bytes = {0};
    bool is_whole = true;
    buf_room(&bytes, cached_response_size_needed(r, entry, depth));
    if (depth == READ_ENVELOPE)
        load_envelope(&bytes, r, entry);
    else
        is_whole = load_body(&bytes, &r->layout, entry);
    r->parts[PART_BODY].n = bytes.n;
    if (depth >= READ_ANSWER)
        is_whole = is_whole && load_answer(&bytes, r, entry->parts[STORED_ANSWER]);
    r->parts[PART_ANSWER].n = bytes.n - r->parts[PART_BODY].n;
    if (depth == READ_ORIGINAL)
        r->parts[PART_ORIGINAL].n = add_field(&bytes, entry->parts[STORED_ORIGINAL]);
    buf_add(&bytes, entry->parts[STORED_HEAD]);

    struct span all = buf_span(&bytes);
    struct blob *owner = !is_whole     ? NULL
                         : dir != NULL ? blob_in_file(dir, &all, 1)
                                       : blob_take(&bytes);
    buf_free(&bytes);
    return owner;
}

/* Points the head and the body at what they were before compression, in `storage`. */
static bool expand_small(struct entry *entry, const struct response_layout *at, struct buf *storage)
{
    if (!decompress_against(storage, entry->parts[STORED_BODY], PHRASES, at->small_size))
        return false;
    struct decoder in = {buf_span(storage)};
    entry->parts[STORED_BODY] = decode_bytes(&in, at->quoted_at);
    entry->parts[STORED_BODY_REST] = decode_bytes(&in, in.rest.n - head_end_size(at));
    entry->parts[STORED_HEAD] = in.rest;
    return true;
}

bool cached_response_load(struct cached_response *r, const struct entry *stored,
                          enum entry_depth depth, const char *dir)
{
    assert(r->owner == NULL);
    if (r->is_upgraded)
        return upgrade_load(r, stored);
    const struct response_layout *at = &r->layout;
    struct entry entry = *stored;
    struct buf small = {0};
    if (at->small_size == 0 || expand_small(&entry, at, &small)) {
        struct span *head = &entry.parts[STORED_HEAD];
        r->parts[PART_HEAD] = *head = span_after(*head, head->n - head_end_size(at));
        struct blob *owner = dir != NULL && depth == READ_BODY && at->quoted_at == 0
                                 ? load_into_file(r, &entry, dir)
                                 : load_parts(r, &entry, depth, dir);
        if (owner != NULL && !point(r, owner))
            cached_response_free(r);
    }
    buf_free(&small);
    return r->owner != NULL;
}

bool cached_response_has_view(const struct cached_response *r, const struct view_options *wanted)
{
    if (r->is_upgraded || cached_response_is_passed(r))
        return false;
    struct view_options own = r->view;
    if (!r->truncated && r->minimum == 0 &&
        (wanted->max_tokens == 0 || r->tokens <= wanted->max_tokens))
        own.max_tokens = wanted->max_tokens;
    own.with_blocks |= wanted->with_blocks && has_plain_envelope(r);
    struct view_bytes has = view_options_bytes(&own), wants = view_options_bytes(wanted);
    return memcmp(&has, &wants, sizeof has) == 0;
}

void cached_response_free(struct cached_response *r)
{
    blob_unref(r->owner);
    r->owner = NULL;
}
