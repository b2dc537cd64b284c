#include "proxy/core/cached_response.h"

#include <sodium.h>

#include "cache/freshness.h"
#include "normalize/normalize.h"
#include "json/json.h"

#define CONTENT_OPENING "\"content\":[{\"type\":\"text\",\"text\":"
#define ENVELOPE_OPENING "],\"structuredContent\":"
#define ENVELOPE_CLOSING "}}"

enum {
    UNTOUCHED = 1,
    NO_CACHE = 2,
    TRUNCATED = 4,
    MARKDOWN = 8,
    WITH_BLOCKS = 16,
    STALE = 32,
    COMPACT = 64
};

/* Opens PART_HEAD, in the machine's byte order. PART_ANSWER holds the blocks, meta.upstream and
 * meta.text, and then the payload unless `payload_at` says where the envelope has it. */
struct head {
    uint64_t id, timestamp_ms, execution_time_ms, tokens, minimum, max_tokens;
    uint64_t members_size, blocks_size, upstream_size, text_size, payload_size, payload_at;
    int32_t code;
    uint8_t format, model, vocabularies, flags;
};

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

static bool read_envelope(struct cached_response *r, const struct head *head)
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

static bool read_answer(struct cached_response *r, const struct head *head)
{
    struct span rest = r->parts[PART_ANSWER];
    return rest.n == 0 ||
           (take(&r->answer.blocks, &rest, head->blocks_size) &&
            take(&r->answer.upstream, &rest, head->upstream_size) &&
            take(&r->answer.text, &rest, head->text_size) &&
            (head->payload_at != 0 || take(&r->answer.payload, &rest, head->payload_size)));
}

bool cached_response_read(struct cached_response *r)
{
    struct head head;
    if (r->parts[PART_HEAD].n < sizeof head)
        return false;
    memcpy(&head, r->parts[PART_HEAD].p, sizeof head);
    r->id = head.id;
    r->timestamp_ms = head.timestamp_ms;
    r->execution_time_ms = head.execution_time_ms;
    r->answer = (struct answer){.code = head.code, .format = head.format};
    r->meta = span_after(r->parts[PART_HEAD], sizeof head);
    r->left_out = head.flags & COMPACT ? span_cut(&r->meta, '\n') : SPAN_NONE;
    r->members = r->envelope = SPAN_NONE;
    r->untouched = head.flags & UNTOUCHED;
    r->has_blocks = head.blocks_size > 0;
    r->no_cache = head.flags & NO_CACHE;
    r->view = (struct view_options){
        .max_tokens = head.max_tokens,
        .model = head.model,
        .vocabularies = head.vocabularies,
        .format = head.flags & COMPACT    ? VIEW_COMPACT
                  : head.flags & MARKDOWN ? VIEW_MARKDOWN
                                          : VIEW_JSON,
        .with_blocks = head.flags & WITH_BLOCKS,
        .stale = head.flags & STALE,
    };
    r->tokens = head.tokens;
    r->truncated = head.flags & TRUNCATED;
    r->minimum = head.minimum;

    struct span content = r->parts[PART_CONTENT];
    return (content.n == 0 || take(&r->members, &content, head.members_size)) &&
           read_envelope(r, &head) && read_answer(r, &head);
}

void cached_response_own(struct cached_response *r, struct blob *owner)
{
    struct span rest = owner->bytes;
    r->owner = owner;
    for (size_t i = 0; i < ENTRY_PARTS; i++)
        take(&r->parts[i], &rest, r->parts[i].n);
}

/* Writing */

uint64_t entry_id_new(void)
{
    uint64_t id;
    randombytes_buf(&id, sizeof id);
    return id + (id == 0);
}

struct issuer {
    const struct key *key;
    struct cursor cursor;
};

static void write_cursor(void *context, struct span position, struct buf *out)
{
    struct issuer *issuer = context;
    issuer->cursor.position = position;
    cursor_write(out, issuer->key, &issuer->cursor);
}

static void render_view(struct view *view, struct buf *left_out,
                        const struct cached_response *source, const struct view_request *how)
{
    const struct view_options *wanted = &how->view;
    struct issuer issuer = {how->cursor_key,
                            {source->id, wanted->max_tokens, wanted->model, wanted->format}};
    struct render_options options = {
        .endpoint = how->endpoint,
        .timestamp_ms = source->timestamp_ms,
        .execution_time_ms = source->execution_time_ms,
        .stale = wanted->stale,
        .with_blocks = wanted->with_blocks,
        .format = wanted->format,
        .counter = *how->counter,
        .max_tokens = wanted->max_tokens,
        .write_cursor = how->cursor_key != NULL ? write_cursor : NULL,
        .context = &issuer,
    };
    options.counter.model = wanted->model;
    enum view_status status = how->position.n > 0
                                  ? view_render_run(view, &source->answer, how->position, &options)
                                  : view_render(view, &source->answer, &options);
    if (status != VIEW_BUDGET_TOO_SMALL)
        view->minimum = 0;
    if (wanted->format == VIEW_COMPACT)
        view_write_left_out(left_out, view, &source->answer, &options);
}

static struct head head_of(const struct cached_response *r, const struct view *view,
                           struct view_options wanted)
{
    return (struct head){
        .id = r->id,
        .timestamp_ms = r->timestamp_ms,
        .execution_time_ms = r->execution_time_ms,
        .tokens = view->tokens,
        .minimum = view->minimum,
        .max_tokens = wanted.max_tokens,
        .members_size = r->members.n,
        .blocks_size = r->answer.blocks.n,
        .upstream_size = r->answer.upstream.n,
        .text_size = r->answer.text.n,
        .payload_size = r->answer.payload.n,
        .payload_at = view->payload_at,
        .code = r->answer.code,
        .format = (uint8_t)r->answer.format,
        .model = (uint8_t)wanted.model,
        .vocabularies = (uint8_t)wanted.vocabularies,
        .flags =
            (uint8_t)(r->untouched * UNTOUCHED | r->no_cache * NO_CACHE |
                      view->truncated * TRUNCATED | (wanted.format == VIEW_MARKDOWN) * MARKDOWN |
                      (wanted.format == VIEW_COMPACT) * COMPACT | wanted.with_blocks * WITH_BLOCKS |
                      wanted.stale * STALE),
    };
}

static void write_part(struct buf *out, enum response_part part, const struct cached_response *r,
                       const struct view *view)
{
    switch (part) {
    case PART_HEAD:
        buf_add(out, r->left_out);
        buf_add(out, r->left_out.n > 0 ? SPAN("\n") : SPAN_NONE);
        buf_add(out, r->meta);
        break;
    case PART_CONTENT:
        buf_add(out, r->members);
        if (r->untouched)
            break;
        buf_add(out, r->members.n > 0 ? SPAN("," CONTENT_OPENING) : SPAN(CONTENT_OPENING));
        js_quote(out, buf_span(&view->text));
        buf_add_char(out, '}');
        break;
    case PART_ENVELOPE:
        buf_add(out, SPAN(ENVELOPE_OPENING));
        buf_add(out, buf_span(&view->text));
        buf_add(out, SPAN(ENVELOPE_CLOSING));
        break;
    case PART_ANSWER:
        buf_add(out, r->answer.blocks);
        buf_add(out, r->answer.upstream);
        buf_add(out, r->answer.text);
        buf_add(out, view->payload_at == 0 ? r->answer.payload : SPAN_NONE);
        break;
    }
}

void cached_response_render(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how)
{
    struct view view;
    struct buf left_out = {0};
    render_view(&view, &left_out, source, how);

    struct cached_response kept = *source;
    kept.left_out = buf_span(&left_out);
    if (how->position.n > 0) {
        /* What a cursor reads is plain data, even of an error. The rest came with the first view.
         */
        kept.answer = (struct answer){.format = source->answer.format};
        kept.meta = kept.members = SPAN_NONE;
        kept.untouched = false;
    }
    if (!how->includes_answer) {
        kept.answer.payload = kept.answer.upstream = kept.answer.text = SPAN_NONE;
        view.payload_at = 0;
    }

    struct head head = head_of(&kept, &view, how->view);
    struct buf bytes = {0};
    size_t starts[ENTRY_PARTS + 1] = {0};
    buf_room(&bytes, view.text.n / 2 * 5 + 512);
    buf_add_bytes(&bytes, &head, sizeof head);
    for (size_t i = 0; i < ENTRY_PARTS; i++) {
        write_part(&bytes, (enum response_part)i, &kept, &view);
        starts[i + 1] = bytes.n;
    }
    buf_free(&view.text);
    buf_free(&left_out);

    for (size_t i = 0; i < ENTRY_PARTS; i++)
        out->parts[i].n = starts[i + 1] - starts[i];
    cached_response_own(out, blob_take(&bytes));
    cached_response_read(out);
}

void cached_response_failure(struct cached_response *out, int code, struct span message,
                             struct view_request how)
{
    struct normalized failure;
    normalize_failure(&failure, code, message);
    struct cached_response source = {.timestamp_ms = moment_now().wall_ms,
                                     .answer = failure.answer};
    how.view.max_tokens = 0;
    how.position = SPAN_NONE;
    how.includes_answer = true;
    cached_response_render(out, &source, &how);
    normalized_free(&failure);
}

bool cached_response_has_view(const struct cached_response *r, struct view_options wanted)
{
    const struct view_options *own = &r->view;
    bool fits_whole = !r->truncated && r->minimum == 0 &&
                      (wanted.max_tokens == 0 || r->tokens <= wanted.max_tokens);
    return (own->max_tokens == wanted.max_tokens || fits_whole) && own->model == wanted.model &&
           own->vocabularies == wanted.vocabularies && own->format == wanted.format &&
           own->stale == wanted.stale && (own->with_blocks == wanted.with_blocks || !r->has_blocks);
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
