#include "proxy/core/entry/selector_view.h"

/* The position in a cursor that leads to a whole answer. No cut has one as short. */
#define WHOLE_ANSWER SPAN("\0")

bool selector_is_whole(struct span position)
{
    return span_equal(position, WHOLE_ANSWER);
}

/* What a cursor reads is always an envelope, and the result's own members came with the first. */
static struct cached_response without_members(const struct cached_response *source)
{
    struct cached_response bare = *source;
    bare.meta = bare.members = SPAN_NONE;
    bare.passthrough = false;
    return bare;
}

static void render_sought(struct cached_response *out, const struct cached_response *source,
                          struct view_request how, const struct seek *seek)
{
    struct buf position = {0}, why = {0};
    struct span from = selector_is_whole(how.position) ? SPAN_NONE : how.position;
    if (seek_position(&position, &source->answer, from, seek, &why)) {
        how.position = buf_span(&position);
        cached_response_render(out, source, &how);
    } else {
        cached_response_failure(out, 400, buf_span(&why), how);
    }
    buf_free(&position);
    buf_free(&why);
}

static void write_whole_cursor(struct buf *out, uint64_t answer_id, const struct view_request *how)
{
    struct cursor cursor = {.answer_id = answer_id,
                            .max_tokens = how->view.max_tokens,
                            .model = how->view.model,
                            .format = how->view.format,
                            .is_suspect = how->view.notes.suspect != NULL,
                            .position = WHOLE_ANSWER};
    if (how->cursor_key != NULL)
        cursor_write(out, how->cursor_key, &cursor);
}

static void render_result(struct cached_response *out, const struct cached_response *source,
                          struct view_request how, const struct selector *selector)
{
    struct cached_response result = without_members(source);
    struct buf cursor = {0};
    if (how.position.n == 0) {
        result.meta = source->meta;
        result.members = source->passthrough ? SPAN_NONE : source->members;
        write_whole_cursor(&cursor, source->id, &how);
    }
    struct selected selected;
    selector_apply(&selected, selector, &source->answer, buf_span(&cursor));
    result.id = selector_id(selector, source->id);
    result.answer = selected.answer;
    if (how.position.n > 0) /* the caller has had the rest of the answer, and has a cursor */
        result.answer = (struct answer){.code = selected.answer.code,
                                        .format = selected.answer.format,
                                        .payload = selected.answer.payload};
    how.position = SPAN_NONE;
    how.includes_answer = true;
    how.selected = selected.notice;
    how.hint = selected.hint;
    how.matched_lines = selected.matched_lines;
    if (result.answer.code != 0) {
        how.view.max_tokens = 0; /* a failure of our own is never cut */
        how.structured = SPAN_NONE;
    }
    cached_response_render(out, &result, &how);
    selected_free(&selected);
    buf_free(&cursor);
}

void selector_render(struct cached_response *out, const struct cached_response *source,
                     const struct view_request *how)
{
    const struct selector *selector = &how->selector;
    struct view_request request = *how;
    request.view.raw &= how->position.n == 0;
    if (selector_makes_result(selector)) {
        render_result(out, source, request, selector);
    } else if (selector->kind == SELECT_SEEK) {
        render_sought(out, source, request, &selector->seek);
    } else if (selector_is_whole(how->position)) {
        struct cached_response whole = without_members(source);
        request.position = SPAN_NONE;
        cached_response_render(out, &whole, &request);
    } else {
        cached_response_render(out, source, how);
    }
}
