/* Makes the body of each view of an answer. cached_response.c lays out the rest. */
#include "proxy/core/entry/cached_response.h"

#include <xxhash.h>

#include "cache/freshness.h"
#include "normalize/normalize.h"
#include "normalize/view/blocks.h"
#include "json/json.h"

#define TEXT_BLOCK "{\"type\":\"text\",\"text\":"

#define NO_STRUCTURE_NOTE                                                                          \
    "The tool succeeded, and its result follows. isError is set only because no part of that "     \
    "result fits both max_tokens and the tool's outputSchema."

enum { NO_STRUCTURE_TOKENS = 36 };

/* Whether a typed tool's result has to do without structuredContent. */
static bool lacks_structure(const struct view_request *how)
{
    return how->view.structured == STRUCTURED_TYPED && how->structured.n == 0;
}

/* Envelopes */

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

/* The tokens of the blocks that are sent with a cut envelope. A miss leaves that room too, since a
 * hit is the miss byte for byte and then its note. An envelope alone states every note but that
 * one: see notes_to_add() in delivery.c. */
static size_t room_for_notes(const struct view_request *how)
{
    enum { SLACK = 4 }; /* for a long age, and a tokenizer that takes more */
    const struct view_options *view = &how->view;
    if (view->with_blocks || (view->format == VIEW_JSON && !how->is_passthrough))
        return 0;
    struct notes notes = how->is_passthrough ? view->notes : (struct notes){0};
    notes.cached = true;
    return notes_tokens(&notes) + SLACK + (lacks_structure(how) ? NO_STRUCTURE_TOKENS : 0);
}

/* `left_out` may be NULL. */
static void render_view(struct view *view, struct buf *left_out, enum view_format format,
                        const struct cached_response *source, const struct view_request *how)
{
    const struct view_options *wanted = &how->view;
    struct issuer issuer = {how->cursor_key,
                            {source->id, wanted->max_tokens, wanted->model, wanted->format,
                             wanted->notes.suspect != NULL}};
    struct render_options options = {
        .endpoint = how->endpoint,
        .timestamp_ms = source->timestamp_ms,
        .execution_time_ms = source->execution_time_ms,
        .stale = wanted->notes.stale,
        .age_s = wanted->notes.age_s,
        .invalidated = wanted->notes.invalidated,
        .suspect = wanted->notes.suspect,
        .selected = how->selected,
        .hint = how->hint,
        .matched_lines = how->matched_lines,
        .text_as_blocks = !wanted->with_blocks && wanted->format == VIEW_COMPACT,
        .with_blocks = wanted->with_blocks,
        .format = format,
        .counter = *how->counter,
        .max_tokens = wanted->max_tokens,
        .note_tokens = room_for_notes(how),
        .write_cursor = how->cursor_key != NULL ? write_cursor : NULL,
        .context = &issuer,
    };
    options.counter.model = wanted->model;
    enum view_status status = how->position.n > 0
                                  ? view_render_run(view, &source->answer, how->position, &options)
                                  : view_render(view, &source->answer, &options);
    if (status != VIEW_BUDGET_TOO_SMALL)
        view->minimum = 0;
    if (format == VIEW_COMPACT)
        view_write_left_out(left_out, view, &source->answer, &options);
}

void cached_response_cut_json(struct view *out, const struct cached_response *source,
                              const struct view_request *how)
{
    render_view(out, NULL, VIEW_JSON, source, how);
}

/* MCP results around an envelope */

static void add_structured(struct buf *body, struct response_layout *at, struct span json)
{
    js_add_member(body, "structuredContent", json);
    at->json_at = body->n - json.n;
    at->json_size = json.n;
}

/* Some clients take a first block that is JSON for a typed tool's missing structuredContent, and
 * then refuse the result. So a sentence comes first. Within a budget, it does not repeat the error.
 */
static void add_lead(struct buf *body, const struct cached_response *r)
{
    struct span message =
        r->view.max_tokens == 0 ? js_get(r->answer.payload, "message") : SPAN_NONE;
    buf_add_string(body, TEXT_BLOCK);
    if (r->answer.code == 0)
        buf_add_string(body, "\"" NO_STRUCTURE_NOTE "\"");
    else if (js_type(message) == JS_STRING)
        buf_printf(body, "\"Error %d: %.*s", r->answer.code, SPAN_ARG(span_after(message, 1)));
    else
        buf_printf(body, "\"Error %d:\"", r->answer.code);
    buf_add_string(body, "},");
}

/* Adds the next of the view's texts, with the members that its run in the layout has. */
static bool add_text_block(struct buf *body, struct js_walk *texts, struct span run,
                           struct span annotations)
{
    if (!js_next(texts))
        return false;
    buf_add_string(body, "," TEXT_BLOCK);
    buf_add(body, texts->value);
    js_add_members(body, run, (const char *[]){"type", "count", NULL});
    js_add_member(body, "annotations", annotations);
    buf_add_char(body, '}');
    return true;
}

/* Text resources that a budget has moved into the envelope do not follow it. */
static bool add_other_block(struct buf *body, struct js_walk *blocks, const struct view *view)
{
    if (!js_next(blocks))
        return false;
    if (!view->holds_resources || block_text(blocks->value).n == 0) {
        buf_add_char(body, ',');
        buf_add(body, blocks->value);
    }
    return true;
}

/* The blocks after the envelope are in the upstream's order, or else the texts come first. */
static void add_blocks(struct buf *body, const struct answer *answer, const struct view *view,
                       struct span annotations)
{
    struct js_walk texts = js_elements(buf_span(&view->texts));
    struct js_walk others = js_elements(answer->blocks);
    for (struct js_walk run = js_elements(answer->layout); view->follows_layout && js_next(&run);) {
        bool is_text = js_is(js_get(run.value, "type"), "text"), has_more = true;
        for (size_t left = layout_run_length(run.value); has_more && left > 0; left--)
            has_more = is_text ? add_text_block(body, &texts, run.value, SPAN_NONE)
                               : add_other_block(body, &others, view);
    }
    while (add_text_block(body, &texts, SPAN_NONE, annotations))
        continue;
    while (add_other_block(body, &others, view))
        continue;
}

/* Clients refuse a typed tool's success without valid structuredContent, but accept an error. */
static void write_result(struct buf *body, struct cached_response *r, const struct view *view,
                         const struct view_request *how)
{
    struct response_layout *at = &r->layout;
    struct span envelope = buf_span(&view->text);
    struct span annotations = layout_shared_annotations(r->answer.layout);
    bool is_twice = r->view.structured == STRUCTURED_ENVELOPE && r->view.format == VIEW_JSON &&
                    r->answer.blocks.n == 0;

    buf_room(body, envelope.n / 2 * 5 + view->texts.n + 512);
    buf_add_char(body, '{');
    if (how->structured.n > 0)
        add_structured(body, at, how->structured); /* first: see original_write_result() */
    js_add_members(body, r->members,
                   (const char *[]){"content", "structuredContent", "isError", NULL});
    js_add_member(body, "isError",
                  r->answer.code != 0 || lacks_structure(how) ? SPAN("true") : SPAN("false"));
    buf_add_string(body, ",\"content\":[");
    if (lacks_structure(how))
        add_lead(body, r);
    buf_add_string(body, TEXT_BLOCK);
    size_t quoted_at = body->n;
    js_quote(body, envelope);
    size_t quoted_size = body->n - quoted_at;
    js_add_member(body, "annotations", annotations);
    buf_add_char(body, '}');
    add_blocks(body, &r->answer, view, annotations);
    at->content_end = body->n;
    buf_add_char(body, ']');
    if (is_twice) {
        add_structured(body, at, envelope);
        at->quoted_at = quoted_at;
        at->quoted_size = quoted_size;
        at->payload_at = view->payload_at != 0 ? at->json_at + view->payload_at : 0;
    }
    buf_add_string(body, "}}");
}

static void take_as_body(struct buf *body, struct cached_response *r, struct buf *envelope)
{
    *body = *envelope;
    *envelope = (struct buf){0};
    r->layout.json_size = body->n;
}

/* The source's fields, for a response that has no parts yet. */
static struct cached_response begin(const struct cached_response *source, struct view_options view)
{
    return (struct cached_response){
        .id = source->id,
        .timestamp_ms = source->timestamp_ms,
        .execution_time_ms = source->execution_time_ms,
        .answer = source->answer,
        .meta = source->meta,
        .members = source->members,
        .passthrough = source->passthrough,
        .keep = source->keep,
        .no_cache = source->no_cache,
        .original_tokens = source->original_tokens,
        .view = view,
    };
}

/* REST makes its images from the blocks. */
static void finish(struct cached_response *r, struct buf *body, const struct view_request *how)
{
    if (!how->includes_answer) {
        r->answer = (struct answer){.code = r->answer.code,
                                    .format = r->answer.format,
                                    .blocks = r->view.with_blocks ? r->answer.blocks : SPAN_NONE};
        r->members = SPAN_NONE;
        r->layout.payload_at = 0;
    }
    cached_response_lay_out(r, body, how->original);
}

static void render_envelope(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how)
{
    struct view view;
    struct buf left_out = {0}, body = {0};
    render_view(&view, &left_out, how->view.format, source, how);

    struct cached_response r = begin(source, how->view);
    r.passthrough &= r.view.with_blocks;
    r.left_out = buf_span(&left_out);
    r.tokens = view.tokens + view.resource_tokens;
    r.minimum = view.minimum;
    r.truncated = view.truncated;
    if (how->position.n > 0) {
        /* A page is plain data, even of an error. The rest came with the first view. */
        r.answer = (struct answer){.format = source->answer.format};
        r.meta = r.members = SPAN_NONE;
        r.id ^= XXH3_64bits(how->position.p, how->position.n); /* for an ETag of its own */
    }
    if (r.minimum == 0 && r.view.with_blocks) {
        take_as_body(&body, &r, &view.text);
        r.layout.payload_at = view.payload_at;
    } else if (r.minimum == 0) {
        write_result(&body, &r, &view, how);
    }
    view_free(&view);
    finish(&r, &body, how);
    buf_free(&left_out);
    *out = r;
}

void cached_response_failure(struct cached_response *out, int code, struct span message,
                             struct view_request how)
{
    struct normalized failure;
    normalize_failure(&failure, code, message);
    struct cached_response source = {.timestamp_ms = moment_now().wall_ms,
                                     .answer = failure.answer};
    how.view.max_tokens = 0;
    how.position = how.structured = SPAN_NONE;
    how.includes_answer = true;
    render_envelope(out, &source, &how);
    normalized_free(&failure);
}

/* The upstream's own result */

static void write_body_as_result(struct buf *out, struct original body)
{
    buf_add_string(out, "\"content\":[" TEXT_BLOCK);
    js_quote(out, body.bytes);
    buf_add_string(out, body.status >= 400 ? "}],\"isError\":true" : "}],\"isError\":false");
}

static struct span write_members(struct buf *out, struct span result, bool with_content)
{
    struct span meta = SPAN_NONE, structured = js_get(result, "structuredContent");
    bool is_all_content =
        js_type(structured) <= JS_NULL && js_type(js_get(result, "content")) <= JS_NULL;

    /* Older clients need an object there. In front, a null is easily left out for them. */
    bool is_moved = with_content && js_type(structured) == JS_NULL;
    if (is_moved)
        js_add_member(out, "structuredContent", structured);
    for (struct js_walk w = js_members(result); js_next(&w);) {
        if (is_moved && js_is(w.name, "structuredContent"))
            continue;
        bool is_content = is_all_content || js_is(w.name, "content") ||
                          js_is(w.name, "structuredContent") || js_is(w.name, "isError");
        if (js_is(w.name, "_meta")) {
            meta = w.value;
        } else if (!js_is(w.name, "resultType") && (with_content || !is_content)) {
            js_comma(out);
            buf_add(out, span_between(w.name.p, w.value.p + w.value.n));
        }
    }
    return meta;
}

struct span original_write_result(struct buf *out, struct original original, bool with_content)
{
    struct span meta = SPAN_NONE;
    buf_add_char(out, '{');
    if (original.status == 0)
        meta = write_members(out, original.bytes, with_content);
    else if (with_content)
        write_body_as_result(out, original);
    buf_add_char(out, '}');
    return meta;
}

/* Whether js_quote() makes exactly this string of the JSON. */
static bool is_quoted(struct span string, struct span json)
{
    if (string.n < json.n + 2 || string.p[1] != json.p[0])
        return false;
    struct buf quoted = {0};
    js_quote(&quoted, json);
    bool is_same = span_equal(buf_span(&quoted), string);
    buf_free(&quoted);
    return is_same;
}

static void locate(struct cached_response *r, bool is_for_store)
{
    static const char *const names[] = {"content", "structuredContent"};
    struct response_layout *at = &r->layout;
    struct span found[COUNT(names)];
    js_pick(&(struct js_pick){names, found, COUNT(names)}, r->members);
    struct span content = found[0], json = found[1];
    if (js_type(content) == JS_ARRAY)
        at->content_end = (size_t)(content.p + content.n - 1 - r->members.p);
    if (json.n == 0)
        return;
    at->json_at = (size_t)(json.p - r->members.p);
    at->json_size = json.n;
    at->payload_at = span_equal(json, r->answer.payload) ? at->json_at : 0;
    struct js_walk first = js_elements(content);
    struct span text = is_for_store && js_next(&first) ? js_get(first.value, "text") : SPAN_NONE;
    if (text.p != NULL && is_quoted(text, json)) {
        at->quoted_at = (size_t)(text.p - r->members.p);
        at->quoted_size = text.n;
    }
}

void cached_response_pass(struct cached_response *out, const struct cached_response *source,
                          const struct view_request *how)
{
    struct cached_response r = begin(source, how->view);
    struct buf body = {0};
    r.passthrough = true;
    r.tokens = source->tokens;
    locate(&r, how->original != NULL);
    buf_room(&body, r.members.n + 512);
    buf_add(&body, r.members);
    buf_add_char(&body, '}');
    finish(&r, &body, how);
    *out = r;
}

/* A caller that takes only an envelope gets the original in its place. An MCP client gets the
 * original's members, as it does those of a passthrough result. */
static bool render_raw(struct cached_response *out, const struct cached_response *source,
                       const struct view_request *how)
{
    struct buf bytes = {0}, compact = {0}, members = {0}, body;
    if (!cached_response_original(source, &bytes)) {
        buf_free(&bytes);
        return false;
    }
    struct original original = {buf_span(&bytes), source->original_status};
    bool is_json = original.status == 0 || js_parse(original.bytes, JS_STRICT, NULL).value.n > 0;
    struct cached_response r = begin(source, how->view);
    r.answer = (struct answer){source->answer.code, is_json ? FORMAT_JSON : FORMAT_TEXT};
    r.meta = r.members = SPAN_NONE;
    r.original_tokens = 0;
    if (how->view.with_blocks) {
        take_as_body(&body, &r, &bytes);
        cached_response_lay_out(&r, &body, NULL);
        *out = r;
        return true;
    }
    if (original.status == 0) { /* within our message, it must be strict JSON on one line */
        js_parse(original.bytes, JS_LENIENT | JS_ANY_DEPTH, &compact);
        original.bytes = buf_span(&compact);
    }
    r.meta = original_write_result(&members, original, true);
    r.members = buf_span(&members);
    buf_free(&bytes);
    cached_response_pass(out, &r, how);
    buf_free(&compact);
    buf_free(&members);
    return true;
}

void cached_response_render(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how)
{
    if (!how->view.raw || how->position.n > 0)
        render_envelope(out, source, how);
    else if (!render_raw(out, source, how))
        cached_response_failure(out, 502, SPAN("the stored original cannot be read"), *how);
}
