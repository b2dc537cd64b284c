#include "proxy/core/entry/cached_response.h"

#include <sodium.h>

#include "cache/abbreviation.h"
#include "cache/response_head.h"
#include "normalize/view/blocks.h"
#include "json/json.h"

#define CONTENT_OPENING "\"content\":[{\"type\":\"text\",\"text\":"
#define ENVELOPE_OPENING "],\"structuredContent\":"
#define ENVELOPE_CLOSING "}}"

/* A compact envelope is never sent as structuredContent. In place of that opening it has the end of
 * the message, so that one sendfile() can send it along with PART_CONTENT. */
#define COMPACT_OPENING CONTENT_CLOSING "                   "
_Static_assert(sizeof COMPACT_OPENING == sizeof ENVELOPE_OPENING, "readers skip either alike");

/* A small entry is packed: it is stored without PART_CONTENT, which quotes the envelope, and with
 * the envelope abbreviated. Undoing that costs a hit little, and LMDB then fits four or five
 * entries on a page instead of two. */
enum { PACK_UP_TO = 1024, PACK_ANSWER_UP_TO = 4 * PACK_UP_TO };

/* Reading */

/* Moves `size` bytes from the front of `rest` to `field`, which stays absent if that is none. */
static bool take(struct span *field, struct span *rest, uint64_t size)
{
    if (size > rest->n)
        return false;
    *field = size > 0 ? (struct span){rest->p, size} : SPAN_NONE;
    *rest = span_after(*rest, size);
    return true;
}

static bool read_envelope(struct cached_response *r, const struct response_head *head)
{
    struct span rest = r->parts[PART_ENVELOPE], skipped;
    if (rest.n == 0)
        return true;
    if (!take(&skipped, &rest, strlen(ENVELOPE_OPENING)) ||
        !take(&r->envelope, &rest, rest.n - strlen(ENVELOPE_CLOSING)))
        return false;
    rest = r->envelope;
    return head->payload_at == 0 || (take(&skipped, &rest, head->payload_at) &&
                                     take(&r->answer.payload, &rest, head->payload_size));
}

static bool read_answer(struct cached_response *r, const struct response_head *head)
{
    struct span rest = r->parts[PART_ANSWER];
    return rest.n == 0 ||
           (take(&r->answer.blocks, &rest, head->blocks_size) &&
            take(&r->answer.upstream, &rest, head->upstream_size) &&
            take(&r->answer.text, &rest, head->text_size) &&
            take(&r->answer.layout, &rest, head->layout_size) &&
            (head->payload_at != 0 || take(&r->answer.payload, &rest, head->payload_size)));
}

bool cached_response_read(struct cached_response *r)
{
    struct response_head head;
    r->meta = r->parts[PART_HEAD];
    if (!response_head_read(&head, &r->meta, r->is_format_1))
        return false;
    r->id = head.id;
    r->timestamp_ms = head.timestamp_ms;
    r->execution_time_ms = head.execution_time_ms;
    r->answer = (struct answer){.code = (int)head.code, .format = head.format};
    r->left_out = head.flags & HEAD_COMPACT ? span_cut(&r->meta, '\n') : SPAN_NONE;
    r->members = r->envelope = SPAN_NONE;
    r->untouched = head.flags & HEAD_UNTOUCHED;
    r->has_blocks = head.blocks_size > 0;
    r->no_cache = head.flags & HEAD_NO_CACHE;
    r->holds_resources = head.flags & HEAD_HOLDS_RESOURCES;
    r->is_packed = head.flags & HEAD_PACKED;
    r->original_size = head.original_size;
    r->original_status = (int)head.original_status;
    r->original_tokens = head.original_tokens;
    r->view = (struct view_options){
        .max_tokens = head.max_tokens,
        .model = head.model,
        .vocabularies = (unsigned)head.vocabularies,
        .format = head.flags & HEAD_COMPACT    ? VIEW_COMPACT
                  : head.flags & HEAD_MARKDOWN ? VIEW_MARKDOWN
                                               : VIEW_JSON,
        .with_blocks = head.flags & HEAD_WITH_BLOCKS,
        .stale = head.flags & HEAD_STALE,
    };
    r->tokens = head.tokens;
    r->truncated = head.flags & HEAD_TRUNCATED;
    r->minimum = head.minimum;

    struct span content = r->parts[PART_CONTENT];
    return (content.n == 0 || take(&r->members, &content, head.members_size)) &&
           read_envelope(r, &head) && read_answer(r, &head);
}

static void point_parts(struct cached_response *r, struct span bytes)
{
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        take(&r->parts[i], &bytes, r->parts[i].n);
}

void cached_response_own(struct cached_response *r, struct blob *owner)
{
    r->owner = owner;
    point_parts(r, owner->bytes);
}

/* Writing */

uint64_t entry_id_new(void)
{
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    return id + (id == 0);
}

/* Where the envelope holds the payload, or 0 if that is elsewhere. */
static size_t payload_offset(const struct cached_response *r)
{
    uintptr_t offset = (uintptr_t)r->answer.payload.p - (uintptr_t)r->envelope.p;
    return r->answer.payload.n > 0 && offset < r->envelope.n ? offset : 0;
}

static struct response_head head_of(const struct cached_response *r)
{
    struct view_options wanted = r->view;
    return (struct response_head){
        .id = r->id,
        .timestamp_ms = r->timestamp_ms,
        .execution_time_ms = r->execution_time_ms,
        .tokens = r->tokens,
        .minimum = r->minimum,
        .max_tokens = wanted.max_tokens,
        .members_size = r->members.n,
        .blocks_size = r->answer.blocks.n,
        .upstream_size = r->answer.upstream.n,
        .text_size = r->answer.text.n,
        .layout_size = r->answer.layout.n,
        .payload_size = r->answer.payload.n,
        .payload_at = payload_offset(r),
        .original_size = r->original_size,
        .original_status = (uint64_t)r->original_status,
        .original_tokens = r->original_tokens,
        .code = (uint64_t)r->answer.code,
        .format = r->answer.format,
        .model = wanted.model,
        .vocabularies = wanted.vocabularies,
        .flags = (uint64_t)(r->untouched * HEAD_UNTOUCHED | r->is_packed * HEAD_PACKED |
                            r->no_cache * HEAD_NO_CACHE | r->truncated * HEAD_TRUNCATED |
                            r->holds_resources * HEAD_HOLDS_RESOURCES |
                            (wanted.format == VIEW_MARKDOWN) * HEAD_MARKDOWN |
                            (wanted.format == VIEW_COMPACT) * HEAD_COMPACT |
                            wanted.with_blocks * HEAD_WITH_BLOCKS | wanted.stale * HEAD_STALE),
    };
}

static void write_content(struct buf *out, const struct cached_response *r, struct span envelope)
{
    buf_add(out, r->members);
    if (r->untouched)
        return;
    buf_add(out, r->members.n > 0 ? SPAN("," CONTENT_OPENING) : SPAN(CONTENT_OPENING));
    js_quote(out, envelope);
    js_add_member(out, "annotations", layout_shared_annotations(r->answer.layout));
    buf_add_char(out, '}');
}

static void write_part(struct buf *out, enum response_part part, const struct cached_response *r)
{
    switch (part) {
    case PART_HEAD:
        buf_add(out, r->left_out);
        buf_add(out, r->left_out.n > 0 ? SPAN("\n") : SPAN_NONE);
        buf_add(out, r->meta);
        break;
    case PART_CONTENT:
        write_content(out, r, r->envelope);
        break;
    case PART_ENVELOPE:
        buf_add(out, r->left_out.n > 0 && !r->is_packed ? SPAN(COMPACT_OPENING)
                                                        : SPAN(ENVELOPE_OPENING));
        buf_add(out, r->envelope);
        buf_add(out, SPAN(ENVELOPE_CLOSING));
        break;
    case PART_ANSWER:
        buf_add(out, r->answer.blocks);
        buf_add(out, r->answer.upstream);
        buf_add(out, r->answer.text);
        buf_add(out, r->answer.layout);
        buf_add(out, payload_offset(r) == 0 ? r->answer.payload : SPAN_NONE);
        break;
    case PART_ORIGINAL: /* it depends on the others: see add_original() */
        break;
    }
}

/* The original */

/* The largest of the parts that can hold the answer's text. */
static struct span prefix_of_original(const struct cached_response *r)
{
    struct span largest = r->parts[PART_CONTENT];
    for (size_t i = PART_ENVELOPE; i <= PART_ANSWER; i++)
        if (r->parts[i].n > largest.n)
            largest = r->parts[i];
    return largest;
}

/* `bytes` holds the other parts, whose sizes `r` has. A packed response's abbreviated envelope
 * goes behind the last part. */
static void add_original(struct cached_response *r, struct buf *bytes, struct span original)
{
    struct buf compressed = {0};
    point_parts(r, buf_span(bytes));
    original_compress(&compressed, original, prefix_of_original(r));
    r->parts[PART_ORIGINAL].n = compressed.n;
    if (r->is_packed)
        abbreviation_write(&compressed, r->parts[PART_ENVELOPE]);
    buf_add(bytes, buf_span(&compressed));
    buf_free(&compressed);
}

bool cached_response_original(const struct cached_response *r, struct buf *out)
{
    return r->parts[PART_ORIGINAL].n > 0 &&
           original_decompress(out, r->parts[PART_ORIGINAL], prefix_of_original(r),
                               r->original_size);
}

/* Whole responses */

static bool can_pack(const struct cached_response *r)
{
    return !r->untouched && r->members.n == 0 && r->answer.layout.n == 0 && !r->truncated &&
           r->minimum == 0 && r->envelope.n + r->answer.blocks.n + r->meta.n <= PACK_UP_TO &&
           r->answer.payload.n + r->answer.text.n <= PACK_ANSWER_UP_TO &&
           abbreviation_is_possible(r->envelope);
}

void cached_response_lay_out(struct cached_response *out, const struct cached_response *fields,
                             const struct original *original)
{
    struct cached_response r = *fields;
    r.original_size = original != NULL ? original->bytes.n : 0;
    r.original_status = original != NULL ? original->status : 0;
    r.is_packed = original != NULL && can_pack(&r);

    struct response_head head = head_of(&r);
    struct buf bytes = {0};
    buf_room(&bytes, r.envelope.n / 2 * 5 + 512);
    response_head_write(&bytes, &head);
    for (size_t i = 0, start = 0; i < ENTRY_PARTS; i++, start = bytes.n) {
        write_part(&bytes, (enum response_part)i, &r);
        out->parts[i].n = bytes.n - start;
    }
    out->is_format_1 = out->is_cut_untouched = false;
    out->is_packed = r.is_packed;
    if (original != NULL)
        add_original(out, &bytes, original->bytes);
    cached_response_own(out, blob_take(&bytes));
    cached_response_read(out);
}

void cached_response_to_entry(const struct cached_response *r, struct entry *entry)
{
    memcpy(entry->parts, r->parts, sizeof entry->parts);
    if (r->is_packed) {
        entry->parts[PART_CONTENT] = SPAN_NONE;
        entry->parts[PART_ENVELOPE] = span_after(r->owner->bytes, cached_response_size(r));
    }
}

/* The envelope within PART_ENVELOPE; absent if that is too short. */
static struct span unwrap_envelope(struct span part)
{
    size_t wrapping = strlen(ENVELOPE_OPENING ENVELOPE_CLOSING);
    return part.n < wrapping ? SPAN_NONE
                             : (struct span){part.p + strlen(ENVELOPE_OPENING), part.n - wrapping};
}

void cached_response_copy(struct cached_response *r, bool with_content)
{
    struct buf bytes = {0}, expanded = {0};
    if (r->is_packed) {
        buf_room(&expanded, 2 * (size_t)PACK_UP_TO);
        abbreviation_expand(&expanded, r->parts[PART_ENVELOPE]);
        r->parts[PART_ENVELOPE] = buf_span(&expanded);
    }
    buf_room(&bytes, cached_response_size(r) + 2 * expanded.n);
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        size_t start = bytes.n;
        if (i == PART_CONTENT && r->is_packed && with_content)
            write_content(&bytes, r, unwrap_envelope(r->parts[PART_ENVELOPE]));
        else
            buf_add(&bytes, r->parts[i]);
        r->parts[i].n = bytes.n - start;
    }
    buf_free(&expanded);
    cached_response_own(r, blob_take(&bytes));
}

bool cached_response_sends_block(const struct cached_response *r, struct span block)
{
    return !r->holds_resources || block_text(block).n == 0;
}

bool cached_response_has_view(const struct cached_response *r, struct view_options wanted)
{
    const struct view_options *own = &r->view;
    if (r->is_format_1 && r->has_blocks && wanted.max_tokens > 0 && !wanted.with_blocks)
        return false; /* its count leaves out the text resources */
    bool fits_whole = !r->truncated && r->minimum == 0 &&
                      (wanted.max_tokens == 0 || r->tokens <= wanted.max_tokens);
    return (own->max_tokens == wanted.max_tokens || fits_whole) && own->model == wanted.model &&
           own->vocabularies == wanted.vocabularies && own->format == wanted.format &&
           own->stale == wanted.stale && wanted.suspect == NULL && own->raw == wanted.raw &&
           (own->with_blocks == wanted.with_blocks || !r->has_blocks);
}

size_t cached_response_size(const struct cached_response *r)
{
    size_t size = 0;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        size += r->parts[i].n;
    return size;
}

void cached_response_free(struct cached_response *r)
{
    blob_unref(r->owner);
    r->owner = NULL;
}

struct view_options view_options_plain(const struct counter *counter)
{
    struct view_options view = {.model = counter->model};
    for (unsigned i = 0; i < ENCODING_COUNT; i++)
        view.vocabularies |= counter->vocabularies[i] != NULL ? 1U << i : 0;
    return view;
}
