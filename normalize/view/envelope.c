/* Serializes the envelope. In full JSON and in Markdown, it states its own count of tokens. */
#include "normalize/view/envelope.h"

#include <stdio.h>
#include <time.h>

#include "normalize/view/columns.h"
#include "normalize/view/markdown.h"

/* A count includes its own digits. Counts only grow, so they converge within this many rounds. */
#define SOLVE_ROUNDS 8

const char *part_name(enum part part)
{
    static const char *const names[PART_COUNT] = {
        [PART_UPSTREAM] = "upstream", [PART_TEXT] = "text", [PART_CONTENT] = "content"};
    return names[part];
}

size_t envelope_size(const struct envelope *e)
{
    size_t size = 0;
    for (enum part part = 0; part < PART_COUNT; part++)
        size += e->parts[part].n;
    return size;
}

static const char *format_name(enum answer_format format)
{
    static const char *const names[] = {[FORMAT_JSON] = "json",
                                        [FORMAT_MARKDOWN] = "markdown",
                                        [FORMAT_TEXT] = "text",
                                        [FORMAT_MIXED] = "mixed"};
    return names[format];
}

static void add_timestamp(struct buf *out, uint64_t ms)
{
    enum { ROOM = 64 };
    time_t seconds = (time_t)(ms / 1000);
    struct tm t = {0};
    gmtime_r(&seconds, &t);
    char *to = buf_room(out, ROOM);
    out->n +=
        (size_t)snprintf(to, ROOM, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", t.tm_year + 1900,
                         t.tm_mon + 1, t.tm_mday, t.tm_hour, t.tm_min, t.tm_sec, (int)(ms % 1000));
}

/* The weight of a number, which depends only on how many digits it has. */
struct numbers {
    const struct counter *counter;
    uint64_t weights[21]; /* 0 until it is needed */
};

static uint64_t weigh_number(struct numbers *numbers, size_t number)
{
    size_t length = 1;
    while ((number /= 10) > 0)
        length++;
    if (numbers->weights[length] == 0)
        numbers->weights[length] =
            tokens_weight(numbers->counter, (struct span){"12345678901234567890", length});
    return numbers->weights[length];
}

/* A text is first weighed with 0 for each count. This is its weight once a 0 becomes `number`. */
static uint64_t weight_with_number(struct numbers *numbers, uint64_t weight, size_t number)
{
    return weight - weigh_number(numbers, 0) + weigh_number(numbers, number);
}

static void add_number(struct buf *out, const char *before, uint64_t number)
{
    buf_add_string(out, before);
    buf_add_uint(out, number);
}

static size_t metadata_tokens(const struct view *view)
{
    return view->tokens - view->data_tokens - view->status_tokens;
}

void envelope_write_figures(struct buf *out, const struct envelope *e, const struct view *view)
{
    buf_add_string(out, "\"format\":\"");
    buf_add_string(out, format_name(e->format));
    buf_add_string(out, "\",\"endpoint\":");
    js_quote(out, e->options->endpoint);
    buf_add_string(out, ",\"timestamp\":\"");
    add_timestamp(out, e->options->timestamp_ms);
    add_number(out, "\",\"execution_time_ms\":", e->options->execution_time_ms);
    add_number(out, ",\"result_size_bytes\":", e->result_size);
    js_add_member(out, "is_truncated", view->truncated ? SPAN("true") : SPAN("false"));
    add_number(out, ",\"token_estimate\":", view->tokens);
    add_number(out, ",\"token_breakdown\":{\"data\":", view->data_tokens);
    add_number(out, ",\"metadata\":", metadata_tokens(view));
    add_number(out, ",\"status\":", view->status_tokens);
    buf_add_char(out, '}');
}

/* The members of `meta` that a reader may have to act on. Most answers have none. */
static void add_notices(struct buf *out, const struct envelope *e)
{
    if (e->options->stale)
        js_add_member(out, "stale", SPAN("true"));
    if (e->options->suspect != NULL) {
        js_comma(out);
        buf_add_string(out, "\"suspect\":");
        js_quote(out, span_of(e->options->suspect));
    }
    js_add_member(out, "selected", e->options->selected);
    js_add_member(out, "hint", e->options->hint);
    if (envelope_is_cut(e))
        js_add_member(out, "omitted", e->omitted);
    if (!js_is_empty(e->omitted_meta))
        js_add_member(out, "omitted_meta", e->omitted_meta);
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        js_add_member(out, part_name(part), e->parts[part]);
    js_add_member(out, "layout", e->layout);
}

static void add_full_meta(struct view *view, const struct envelope *e)
{
    buf_add_string(&view->text, "meta\":{");
    envelope_write_figures(&view->text, e, view);
    add_notices(&view->text, e);
    buf_add_string(&view->text, "}}");
}

/* Finds the total, which counts its own digits and those of its parts. */
static void solve_total(struct view *view, const struct counter *counter, uint64_t weight)
{
    struct numbers numbers = {counter};
    weight = weight_with_number(&numbers, weight, view->data_tokens);
    weight = weight_with_number(&numbers, weight, view->status_tokens);
    for (size_t round = 0, metadata = 0; round < SOLVE_ROUNDS; round++) {
        uint64_t with_total = weight_with_number(&numbers, weight, view->tokens);
        size_t total = weight_in_tokens(weight_with_number(&numbers, with_total, metadata));
        if (total == view->tokens)
            break;
        view->tokens = total;
        metadata = metadata_tokens(view);
    }
}

/* Weighs what was written since the last call. */
static uint64_t weigh_more(const struct counter *counter, const struct buf *text, size_t *weighed)
{
    struct span more = span_after(buf_span(text), *weighed);
    *weighed = text->n;
    return tokens_weight(counter, more);
}

/* The text is weighed once, in sections that each end at a boundary between pieces. */
struct sections {
    size_t weighed; /* bytes */
    uint64_t status, data, metadata;
};

/* Writes all that comes before the payload. */
static void begin_json(struct view *out, struct sections *sections, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text;
    /* Reserve it all now: growing by doubling could waste as much memory as the answer takes. */
    buf_room(text, envelope_size(e) + e->omitted.n + e->omitted_meta.n + 512);
    buf_add_string(text, e->code == 0 ? "{\"success\":true" : "{\"success\":false");
    sections->status = weigh_more(counter, text, &sections->weighed);
    buf_add_string(text, e->code == 0 ? ",\"data" : ",\"error");
    sections->metadata = weigh_more(counter, text, &sections->weighed);
    buf_add_string(text, "\":");
    out->payload_at = text->n;
}

static void write_json(struct view *out, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text;
    struct sections s = {0};
    begin_json(out, &s, e);
    buf_add(text, e->parts[PART_PAYLOAD]);
    buf_add_string(text, ",\"");
    s.data = weigh_more(counter, text, &s.weighed);

    size_t meta_at = text->n;
    add_full_meta(out, e); /* with 0 for each count */
    s.metadata += weigh_more(counter, text, &s.weighed);
    out->status_tokens = weight_in_tokens(s.status);
    out->data_tokens = weight_in_tokens(s.data);
    solve_total(out, counter, s.status + s.data + s.metadata);
    text->n = meta_at;
    add_full_meta(out, e);
}

static void write_compact(struct view *out, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text, notices = {0};
    struct sections s = {0};
    begin_json(out, &s, e);
    if (e->code == 0)
        columns_write(text, e->parts[PART_PAYLOAD]);
    else
        buf_add(text, e->parts[PART_PAYLOAD]);
    if (!span_equal(span_after(buf_span(text), out->payload_at), e->parts[PART_PAYLOAD]))
        out->payload_at = 0;

    add_notices(&notices, e);
    buf_add_string(text, notices.n > 0 ? ",\"" : "}");
    s.data = weigh_more(counter, text, &s.weighed);
    if (notices.n > 0) {
        buf_add_string(text, "meta\":{");
        buf_add(text, buf_span(&notices));
        buf_add_string(text, "}}");
    }
    s.metadata += weigh_more(counter, text, &s.weighed);
    out->status_tokens = weight_in_tokens(s.status);
    out->data_tokens = weight_in_tokens(s.data);
    out->tokens = weight_in_tokens(s.status + s.data + s.metadata);
    buf_free(&notices);
}

static void add_markdown_error(struct buf *out, const struct envelope *e)
{
    struct span details = js_get(e->parts[PART_PAYLOAD], "details");
    buf_printf(out, "**Error %d:** ", e->code);
    markdown_add_inline(out, js_get(e->parts[PART_PAYLOAD], "message"));
    markdown_add_section(out, "details", details);
}

static void add_markdown_description(struct buf *out, const char *label, struct span value)
{
    if (value.n > 0) {
        buf_printf(out, "\n>\n> %s: ", label);
        markdown_add_inline(out, value);
    }
}

static void add_markdown_cuts(struct buf *out, struct span cuts, const char *within)
{
    for (struct js_walk w = js_elements(cuts); js_next(&w);) {
        struct span path = js_get(w.value, "path"), cursor = js_get(w.value, "cursor");
        markdown_end_block(out);
        buf_printf(out, "> **Cut:** %s", within);
        if (!js_is(path, ""))
            markdown_add_inline(out, path);
        buf_printf(out, " shows %.*s of %.*s. ", SPAN_ARG(js_get(w.value, "shown")),
                   SPAN_ARG(js_get(w.value, "total")));
        if (cursor.n > 0)
            buf_printf(out, "For the rest, call `proxy_read_more` with the cursor `%.*s`.",
                       (int)cursor.n - 2, cursor.p + 1);
        else
            markdown_add_inline(out, js_get(w.value, "note"));
        add_markdown_description(out, "Outline", js_get(w.value, "outline"));
        add_markdown_description(out, "Members not shown", js_get(w.value, "members"));
    }
}

static void add_markdown_selection(struct buf *out, const struct render_options *options)
{
    struct span cursor = js_get(options->selected, "cursor");
    if (options->selected.n > 0) {
        markdown_end_block(out);
        buf_add_string(out, "> **Selected:** ");
        markdown_add_inline(out, js_get(options->selected, "query"));
    }
    if (cursor.n > 0)
        buf_printf(out, ". For the whole, call `proxy_read_more` with the cursor `%.*s`.",
                   (int)cursor.n - 2, cursor.p + 1);
    if (options->hint.n > 0) {
        markdown_end_block(out);
        buf_add_string(out, "> **Hint:** ");
        markdown_add_inline(out, options->hint);
    }
}

static void add_markdown_body(struct buf *out, const struct envelope *e)
{
    buf_add_string(out, "# ");
    markdown_add_text(out, e->options->endpoint);
    markdown_end_block(out);
    if (e->options->stale)
        buf_add_string(out, "> **Stale:** the upstream failed, so this is an older answer.\n\n");
    if (e->options->suspect != NULL) {
        buf_add_string(out, "> **Suspect:** ");
        markdown_add_text(out, span_of(e->options->suspect));
        markdown_end_block(out);
    }
    if (e->code == 0)
        markdown_add_blocks(out, e->parts[PART_PAYLOAD]);
    else
        add_markdown_error(out, e);
    add_markdown_cuts(out, e->omitted, e->code == 0 ? "data" : "error");
    add_markdown_selection(out, e->options);
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        markdown_add_section(out, part_name(part), e->parts[part]);
    markdown_add_section(out, "layout", e->layout);
    add_markdown_cuts(out, e->omitted_meta, "meta");
    markdown_end_block(out);
}

static void write_markdown(struct view *out, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text;
    add_markdown_body(text, e);
    buf_add_string(text, "---\n");
    add_timestamp(text, e->options->timestamp_ms);
    add_number(text, ", ", e->options->execution_time_ms);
    add_number(text, " ms, ", e->result_size);
    buf_printf(text, " bytes from %s, ", format_name(e->format));
    size_t count_at = text->n;
    buf_add_string(text, "0 tokens\n");

    struct numbers numbers = {counter};
    uint64_t weight = tokens_weight(counter, buf_span(text));
    for (size_t round = 0, last = SIZE_MAX; round < SOLVE_ROUNDS && out->tokens != last; round++) {
        last = out->tokens;
        out->tokens = weight_in_tokens(weight_with_number(&numbers, weight, last));
    }
    text->n = count_at;
    buf_printf(text, "%zu tokens\n", out->tokens);
}

void envelope_write(struct view *out, const struct envelope *e)
{
    *out = (struct view){.text = out->text, .truncated = envelope_is_cut(e)};
    out->text.n = 0;
    switch (e->options->format) {
    case VIEW_JSON:
        write_json(out, e);
        break;
    case VIEW_COMPACT:
        write_compact(out, e);
        break;
    case VIEW_MARKDOWN:
        write_markdown(out, e);
        break;
    }
}
