/* Makes the views of an answer. cached_response.c lays them out. */
#include "proxy/core/entry/cached_response.h"

#include <xxhash.h>

#include "cache/freshness.h"
#include "normalize/normalize.h"
#include "json/json.h"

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
    struct issuer issuer = {
        how->cursor_key,
        {source->id, wanted->max_tokens, wanted->model, wanted->format, wanted->suspect != NULL}};
    struct render_options options = {
        .endpoint = how->endpoint,
        .timestamp_ms = source->timestamp_ms,
        .execution_time_ms = source->execution_time_ms,
        .stale = wanted->stale,
        .suspect = wanted->suspect,
        .selected = how->selected,
        .hint = how->hint,
        .matched_lines = how->matched_lines,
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

/* Within a message of ours, a result must be strict JSON on one line. */
static void make_compact(struct buf *json)
{
    struct buf compact = {0};
    js_parse(buf_span(json), JS_LENIENT | JS_ANY_DEPTH, &compact);
    buf_free(json);
    *json = compact;
}

/* A caller that takes only an envelope gets the original in its place. An MCP client gets the
 * original's members, as it does those of an untouched result. */
static bool render_raw(struct cached_response *out, const struct cached_response *source,
                       struct view_options view)
{
    struct buf bytes = {0}, members = {0};
    if (!cached_response_original(source, &bytes)) {
        buf_free(&bytes);
        return false;
    }
    bool is_json =
        source->original_status == 0 || js_parse(buf_span(&bytes), JS_STRICT, NULL).value.p != NULL;
    *out = (struct cached_response){
        .id = source->id,
        .timestamp_ms = source->timestamp_ms,
        .execution_time_ms = source->execution_time_ms,
        .answer = {source->answer.code, is_json ? FORMAT_JSON : FORMAT_TEXT},
        .untouched = true,
        .view = view};
    if (view.with_blocks) {
        out->owner = blob_take(&bytes);
        out->envelope = out->owner->bytes;
        return true;
    }
    if (source->original_status == 0)
        make_compact(&bytes);
    struct original original = {buf_span(&bytes), source->original_status};
    struct span meta = original_write_members(&members, original, true);
    size_t members_size = members.n;
    buf_add(&members, meta);
    buf_free(&bytes);
    out->owner = blob_take(&members);
    out->members = (struct span){out->owner->bytes.p, members_size};
    out->meta = span_after(out->owner->bytes, members_size);
    out->parts[PART_CONTENT] = out->members;
    return true;
}

static void render_envelope(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how)
{
    struct view view;
    struct buf left_out = {0};
    render_view(&view, &left_out, source, how);

    struct cached_response kept = *source;
    kept.left_out = buf_span(&left_out);
    kept.view = how->view;
    kept.envelope = buf_span(&view.text);
    kept.tokens = view.tokens + view.resource_tokens;
    kept.minimum = view.minimum;
    kept.truncated = view.truncated;
    kept.holds_resources = view.holds_resources;
    if (view.payload_at != 0)
        kept.answer.payload.p = view.text.p + view.payload_at;
    if (how->position.n > 0) {
        /* A page is plain data, even of an error. The rest came with the first view. */
        kept.answer = (struct answer){.format = source->answer.format};
        kept.meta = kept.members = SPAN_NONE;
        kept.untouched = false;
        kept.id ^= XXH3_64bits(how->position.p, how->position.n); /* for an ETag of its own */
    }
    if (!how->includes_answer)
        kept.answer.payload = kept.answer.upstream = kept.answer.text = SPAN_NONE;
    cached_response_lay_out(out, &kept, how->original);
    buf_free(&view.text);
    buf_free(&left_out);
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
    render_envelope(out, &source, &how);
    normalized_free(&failure);
}

void cached_response_render(struct cached_response *out, const struct cached_response *source,
                            const struct view_request *how)
{
    if (!how->view.raw || how->position.n > 0)
        render_envelope(out, source, how);
    else if (!render_raw(out, source, how->view))
        cached_response_failure(out, 502, SPAN("the stored original cannot be read"), *how);
}
