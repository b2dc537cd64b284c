/*
 * The least budget with which an answer can be read to its end.
 *
 * At its smallest, a page shows one character, or one item whose value is whole or emptied.
 * Names and numbers cannot be cut, so the costliest item of the answer sets the minimum.
 */
#include <sys/param.h>

#include "normalize/view/columns.h"
#include "normalize/view/cut.h"
#include "normalize/view/markdown.h"

/* For the punctuation around an item, tokens that span two texts, and a page's endpoint name. */
#define SLACK 10

/* A surrogate pair, as two escapes. */
#define CHARACTER_MAX 12

/* No byte takes more tokens than this, even when escaped for Markdown. */
#define TOKENS_PER_BYTE 6

struct search {
    const struct render_options *options;
    size_t cut;       /* the tokens of one more entry in meta.omitted, less its path */
    size_t costliest; /* the tokens of the costliest item so far */
    struct buf path, escaped;
};

/* Alternating letters and digits never merge, so no cursor of this length takes more tokens. */
static void write_costliest_cursor(void *context, struct span position, struct buf *out)
{
    (void)context;
    for (size_t i = 0; i < ((position.n + VIEW_CURSOR_EXTRA) * 4 + 2) / 3; i++)
        buf_add_char(out, "1q"[i % 2]);
}

static size_t tokens_of(const struct envelope *e)
{
    struct view view = {0};
    envelope_write(&view, e);
    view_free(&view);
    return view.tokens;
}

static size_t first_view_tokens(struct cutter *cutter, const struct render_options *options,
                                bool cut_all)
{
    struct envelope e;
    cutter_cut(cutter, &(struct plan){.cut_all = cut_all}, options, &e);
    return tokens_of(&e);
}

/* A page that shows nothing, with cuts whose numbers are as long as this answer allows. */
static size_t empty_page_tokens(const struct envelope *whole, const struct render_options *options,
                                int cuts)
{
    size_t size = envelope_size(whole);
    struct position rest = {PART_CONTENT, JS_OBJECT, whole->content_offset + size, size};
    for (enum part part = 0; part < PART_COUNT; part++)
        if (span_contains(whole->parts[part], "\\n") || span_contains(whole->parts[part], "\\u000"))
            rest.line = rest.lines = size;
    struct omitted omitted = {0};
    omitted_begin(&omitted);
    while (cuts-- > 0)
        omitted_add(&omitted, options, SPAN(""), 1, 0, &rest);
    struct envelope e = {options, 0, whole->format, whole->result_size, {SPAN("[]")}};
    e.omitted = omitted_end(&omitted, (struct description_room){0});
    size_t tokens = tokens_of(&e);
    omitted_free(&omitted);
    return tokens;
}

static size_t shown_tokens(struct search *s, struct span value)
{
    if (s->options->format != VIEW_JSON && value.n > 0) {
        s->escaped.n = 0;
        (s->options->format == VIEW_MARKDOWN ? markdown_add_inline : columns_write)(&s->escaped,
                                                                                    value);
        value = buf_span(&s->escaped);
    }
    return tokens_count(&s->options->counter, value);
}

static size_t cut_tokens(struct search *s, struct span name)
{
    s->path.n = 0;
    buf_add_char(&s->path, '"');
    omitted_extend_path(&s->path, name.n > 0 ? name : SPAN("\"0\""));
    buf_add_char(&s->path, '"');
    return s->cut + shown_tokens(s, buf_span(&s->path));
}

/* `text` starts with the item's value. The last item's page needs no entry for the rest. */
static void consider(struct search *s, struct span name, struct span text, bool is_last)
{
    bool cuttable = can_cut(js_type(text));
    size_t limit = cuttable ? MIN(text.n, CUT_BYTES + 1) : text.n;
    if (cuttable && s->cut + TOKENS_PER_BYTE * (2 * name.n + 4) <= s->costliest)
        return;
    struct span value = span_between(text.p, js_skip(text.p, text.p + limit));
    if (!cuttable && TOKENS_PER_BYTE * (name.n + value.n) <= s->costliest)
        return;

    /* Markdown lays an array or object out anew, so its JSON says little of what it will take. */
    bool whole = !cuttable || (value.n <= CUT_BYTES && s->options->format != VIEW_MARKDOWN);
    size_t tokens = whole ? shown_tokens(s, value) : SIZE_MAX;
    size_t named = shown_tokens(s, name);
    if (cuttable && tokens > s->costliest - MIN(named, s->costliest) && tokens > s->cut)
        tokens = !whole || value.n > TINY_BYTES ? MIN(tokens, cut_tokens(s, name)) : tokens;
    tokens += named;
    s->costliest = MAX(s->costliest, tokens - (is_last ? MIN(tokens, s->cut) : 0));
}

/* Visits every item at every depth, in one pass. */
static void consider_all(struct search *s, struct span part)
{
    if (js_is_empty(part))
        return;
    struct span name = SPAN_NONE, last = SPAN_NONE;
    for (struct js_walk w = js_members(part); js_next(&w);)
        last = w.value;
    for (const char *p = part.p + 1, *end = part.p + part.n, *next; p < end; p = next) {
        next =
            *p == '[' || *p == '{' || *p == ']' || *p == '}' || *p == ',' ? p + 1 : js_skip(p, end);
        if (*p == '"' && *next == ':') {
            name = span_between(p, next++);
        } else if (*p != ']' && *p != '}' && *p != ',') {
            consider(s, name, span_between(p, end), p == last.p);
            name = SPAN_NONE;
        }
    }
}

static size_t minimum_for_pages(const struct envelope *whole, const struct render_options *options)
{
    size_t frame = empty_page_tokens(whole, options, 1);
    struct search s = {options, empty_page_tokens(whole, options, 2) - frame};
    frame += SLACK;
    /* Starting from what the budget allows, an ordinary budget counts no item at all. */
    s.costliest = MAX(options->max_tokens, frame + CHARACTER_MAX) - frame;
    for (enum part part = 0; part < PART_COUNT; part++)
        consider_all(&s, whole->parts[part]);
    buf_free(&s.path);
    buf_free(&s.escaped);
    return frame + s.costliest;
}

size_t minimum_for_cuts(struct cutter *cutter, size_t budget)
{
    struct render_options options = *cutter->whole->options;
    options.execution_time_ms = MAX(options.execution_time_ms, 999999);
    size_t minimum = options.max_tokens = budget;
    if (options.write_cursor != NULL) {
        options.write_cursor = write_costliest_cursor;
        minimum = minimum_for_pages(cutter->whole, &options);
    }
    size_t first = first_view_tokens(cutter, &options, false);
    if (first > minimum)
        minimum = MAX(minimum, MIN(first, first_view_tokens(cutter, &options, true)));
    return minimum;
}
