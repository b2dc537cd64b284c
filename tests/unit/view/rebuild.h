/*
 * A client that reads an answer to its end, knowing only what the docs say of meta.omitted, and
 * asserts every promise on the way. The unit tests and the fuzzer share it.
 */
#pragma once

#include <assert.h>

#include "normalize/view/view.h"
#include "tests/unit/view/expand.h"

struct client {
    const struct answer *answer;
    struct render_options options;
    size_t pages;
};

/* The position in octal, padded to as many tokens as a cursor can take. */
static inline void write_test_cursor(void *context, struct span position, struct buf *out)
{
    (void)context;
    assert(position.n <= VIEW_PLACE_MAX);
    size_t end = out->n + (position.n + VIEW_CURSOR_EXTRA) * 4 / 3;
    for (size_t i = 0; i < position.n; i++)
        buf_printf(out, "%03o", (unsigned char)position.p[i]);
    for (size_t i = 0; out->n < end; i++)
        buf_add_char(out, "q1"[i % 2]);
}

static inline struct client client_of(const struct answer *answer, size_t max_tokens)
{
    return (struct client){answer,
                           {.endpoint = SPAN("get_it"),
                            .timestamp_ms = 1798218000123,
                            .execution_time_ms = 32,
                            .with_blocks = true,
                            .max_tokens = max_tokens,
                            .write_cursor = write_test_cursor}};
}

static inline size_t number_in(struct span object, const char *name)
{
    int64_t number = -1;
    js_to_int(js_get(object, name), &number);
    assert(number >= 0);
    return (size_t)number;
}

static inline void check_view(const struct client *c, const struct view *view)
{
    struct span text = buf_span(&view->text), payload = c->answer->payload;
    struct buf scratch = {0};
    size_t tokens = tokens_count(&c->options.counter, text);
    for (struct js_walk w = js_elements(buf_span(&view->texts)); js_next(&w);)
        tokens += tokens_count(&c->options.counter, js_text(w.value, &scratch));
    buf_free(&scratch);
    assert(view->tokens == tokens);
    assert(c->options.max_tokens == 0 || view->tokens <= c->options.max_tokens);
    if (view->payload_at > 0)
        assert(span_equal((struct span){text.p + view->payload_at, payload.n}, payload));
    if (c->options.format == VIEW_MARKDOWN)
        return;
    assert(js_parse(text, JS_ANY_DEPTH, NULL).error == JS_OK);
    struct span meta = js_get(text, "meta"), parts = js_get(meta, "token_breakdown");
    assert((js_type(js_get(meta, "omitted")) == JS_ARRAY) == view->truncated);
    assert(!view->truncated || meta.p < text.p + strlen("{\"success\":false,\"meta\":{"));
    if (c->options.format == VIEW_COMPACT)
        return;
    assert(number_in(meta, "token_estimate") == view->tokens);
    assert(number_in(parts, "data") + number_in(parts, "metadata") + number_in(parts, "status") ==
           view->tokens);
    assert(number_in(meta, "result_size_bytes") == payload.n);
    assert((js_type(js_get(meta, "is_truncated")) == JS_TRUE) == view->truncated);
}

/* `cursor` points at its first digit. */
static inline struct view read_page(struct client *c, const char *cursor)
{
    char position[VIEW_PLACE_MAX];
    size_t n = 0;
    for (; *cursor != 'q'; cursor += 3)
        position[n++] = (char)((cursor[0] - '0') << 6 | (cursor[1] - '0') << 3 | (cursor[2] - '0'));
    struct view page;
    assert(view_render_run(&page, c->answer, (struct span){position, n}, &c->options) == VIEW_OK);
    check_view(c, &page);
    c->pages++;
    return page;
}

static inline size_t length_of(struct span value)
{
    struct buf scratch = {0};
    struct span text = js_text(value, &scratch);
    size_t length = 0;
    for (size_t i = 0; i < text.n; i++)
        length += (text.p[i] & 0xc0) != 0x80;
    for (struct js_walk w = js_elements(value); js_next(&w);)
        length++;
    for (struct js_walk w = js_members(value); js_next(&w);)
        length++;
    buf_free(&scratch);
    return length;
}

/* The one element or member that a step of a JSON Pointer names. */
static inline struct span step_into(struct span value, struct span step)
{
    struct buf wanted = {0}, name = {0};
    for (size_t i = 0; i < step.n; i++)
        buf_add_char(&wanted, (char)(step.p[i] != '~' ? step.p[i] : "~/"[step.p[++i] == '1']));
    struct span found = SPAN_NONE;
    struct js_walk w = js_type(value) == JS_ARRAY ? js_elements(value) : js_members(value);
    for (size_t index = 0; js_next(&w); index++) {
        name.n = 0;
        if (w.object)
            js_unquote(&name, w.name);
        else
            buf_add_uint(&name, index);
        if (span_equal(buf_span(&name), buf_span(&wanted))) {
            assert(found.n == 0);
            found = w.value;
        }
    }
    buf_free(&wanted);
    buf_free(&name);
    return found;
}

static inline struct span value_at(struct span value, struct span path)
{
    struct buf scratch = {0};
    struct span steps = js_text(path, &scratch);
    for (bool more = steps.n > 0; more;) {
        assert(steps.p[0] == '/');
        struct span rest = span_after(steps, 1), step = span_cut(&rest, '/');
        steps = span_after(steps, 1 + step.n);
        more = steps.n > 0;
        value = step_into(value, step);
    }
    buf_free(&scratch);
    assert(value.n >= 2);
    return value;
}

/* Puts what `page` holds at the end of `target`, which lies within `whole`. */
static inline void append_page(struct buf *whole, struct span target, struct span page)
{
    assert(js_type(target) == js_type(page) && page.n > 2);
    size_t at = (size_t)(target.p - whole->p) + target.n - 1;
    size_t comma = js_type(page) != JS_STRING && target.n > 2, more = comma + page.n - 2;
    buf_room(whole, more);
    memmove(whole->p + at + more, whole->p + at, whole->n - at);
    whole->p[at] = ',';
    memcpy(whole->p + at + comma, page.p + 1, page.n - 2);
    whole->n += more;
}

static inline struct buf rebuild(struct client *c, struct span data, struct span cuts);

/* What the blocks after an envelope stand for, given the type of the value that they are from. */
static inline void add_texts(struct buf *out, struct span texts, enum js_type type)
{
    assert((length_of(texts) > 1) == (type == JS_ARRAY));
    buf_add_string(out, type == JS_ARRAY ? "[" : "");
    for (struct js_walk w = js_elements(texts); js_next(&w);) {
        js_comma(out);
        buf_printf(out, type == JS_STRING ? "%.*s" : "{\"_text\":%.*s}", SPAN_ARG(w.value));
    }
    buf_add_string(out, type == JS_ARRAY ? "]" : "");
}

/* The same for the `data` of a view, which is first expanded if it is compact. */
static inline struct buf rebuild_data(struct client *c, const struct view *view, enum js_type type)
{
    struct span envelope = buf_span(&view->text), data = js_get(envelope, "data");
    struct buf plain = {0};
    assert((data.n > 0) != (view->texts.n > 0));
    if (data.n == 0)
        add_texts(&plain, buf_span(&view->texts), type);
    else
        (c->options.format == VIEW_COMPACT ? expand : buf_add)(&plain, data);
    struct buf whole = rebuild(c, buf_span(&plain), js_get(js_get(envelope, "meta"), "omitted"));
    buf_free(&plain);
    return whole;
}

/* Reads the pages of one cut, and appends them. */
static inline void follow_cut(struct client *c, struct buf *whole, struct span cut)
{
    struct span target = value_at(buf_span(whole), js_get(cut, "path"));
    assert(length_of(target) == number_in(cut, "shown"));
    struct view page = read_page(c, js_get(cut, "cursor").p + 1);
    struct buf rest = rebuild_data(c, &page, js_type(target));
    assert(number_in(cut, "shown") + length_of(buf_span(&rest)) == number_in(cut, "total"));
    append_page(whole, target, buf_span(&rest));
    buf_free(&rest);
    view_free(&page);
}

static inline struct buf rebuild(struct client *c, struct span data, struct span cuts)
{
    struct buf whole = {0};
    buf_add(&whole, data);
    for (struct js_walk w = js_elements(cuts); js_next(&w);)
        follow_cut(c, &whole, w.value);
    return whole;
}

/* meta.upstream is either in the envelope, or among what that left out. */
static inline void check_upstream(const struct client *c, struct span in_envelope)
{
    struct buf left_out = {0}, ascii = {0};
    view_write_left_out(&left_out, &(struct view){0}, c->answer, &c->options);
    js_add_ascii(&ascii, c->answer->upstream);
    struct span elsewhere = js_get(buf_span(&left_out), "upstream");
    assert(span_equal(in_envelope, elsewhere.n > 0 ? SPAN_NONE : c->answer->upstream));
    assert(elsewhere.n == 0 || span_equal(elsewhere, buf_span(&ascii)));
    buf_free(&left_out);
    buf_free(&ascii);
}

static inline void check_rebuilds(struct client *c, const struct view *view)
{
    const struct answer *answer = c->answer;
    struct span text = buf_span(&view->text), meta = js_get(text, "meta");
    struct buf payload = answer->code == 0
                             ? rebuild_data(c, view, js_type(answer->payload))
                             : rebuild(c, js_get(text, "error"), js_get(meta, "omitted"));
    assert(span_equal(buf_span(&payload), answer->payload));
    struct buf all = rebuild(c, meta, js_get(meta, "omitted_meta"));
    check_upstream(c, js_get(buf_span(&all), "upstream"));
    assert(span_equal(js_get(buf_span(&all), "text"), answer->text));
    assert(span_equal(js_get(buf_span(&all), "content"), answer->blocks));
    buf_free(&payload);
    buf_free(&all);
}

/* Markdown cannot be put together again, but every page must fit and the pages must end. */
static inline void follow_markdown(struct client *c, struct view *view)
{
    static const char lead[] = "with the cursor `";
    for (const char *p = buf_string(&view->text); (p = strstr(p, lead)) != NULL;) {
        p += strlen(lead);
        struct view page = read_page(c, p);
        follow_markdown(c, &page);
        view_free(&page);
    }
}

/* Reads it all. A budget that is refused becomes the minimum, which must be the least that works.
 */
static inline void read_answer(struct client *c)
{
    struct view view;
    if (view_render(&view, c->answer, &c->options) != VIEW_OK) {
        size_t minimum = view.minimum;
        assert(minimum > c->options.max_tokens);
        c->options.max_tokens = minimum - 1;
        assert(view_render(&view, c->answer, &c->options) == VIEW_BUDGET_TOO_SMALL);
        assert(view.minimum == minimum);
        c->options.max_tokens = minimum;
        assert(view_render(&view, c->answer, &c->options) == VIEW_OK);
    }
    check_view(c, &view);
    if (c->options.write_cursor != NULL && c->options.format == VIEW_MARKDOWN)
        follow_markdown(c, &view);
    else if (c->options.write_cursor != NULL)
        check_rebuilds(c, &view);
    view_free(&view);
}

/* A position that no view gave may be refused or served, but what is served must be sound. */
static inline enum view_status read_forged(const struct client *c, struct span position)
{
    struct view page;
    enum view_status status = view_render_run(&page, c->answer, position, &c->options);
    if (status == VIEW_OK)
        check_view(c, &page);
    view_free(&page);
    return status;
}
