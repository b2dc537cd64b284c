/* The envelope as JSON or Markdown. Either states its own count of tokens. */
#include "normalize/view/envelope.h"

#include <stdio.h>
#include <time.h>

#include "normalize/view/markdown.h"

/* A count includes its own digits. Counts only grow, so they converge within this many rounds. */
#define SOLVE_ROUNDS 8

struct counts {
    size_t total, data, metadata, status;
};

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

static void add_meta_start(struct buf *out, const struct envelope *e)
{
    buf_add_string(out, "meta\":{\"format\":\"");
    buf_add_string(out, format_name(e->format));
    buf_add_string(out, "\",\"endpoint\":");
    js_quote(out, e->options->endpoint);
    buf_add_string(out, ",\"timestamp\":\"");
    add_timestamp(out, e->options->timestamp_ms);
    add_number(out, "\",\"execution_time_ms\":", e->options->execution_time_ms);
    add_number(out, ",\"result_size_bytes\":", e->result_size);
    js_add_member(out, "is_truncated", envelope_is_cut(e) ? SPAN("true") : SPAN("false"));
}

static void add_meta_end(struct buf *out, const struct envelope *e, const struct counts *counts)
{
    add_number(out, ",\"token_estimate\":", counts->total);
    add_number(out, ",\"token_breakdown\":{\"data\":", counts->data);
    add_number(out, ",\"metadata\":", counts->metadata);
    add_number(out, ",\"status\":", counts->status);
    buf_add_char(out, '}');
    if (e->options->stale)
        js_add_member(out, "stale", SPAN("true"));
    if (e->options->suspect != NULL) {
        js_comma(out);
        buf_add_string(out, "\"suspect\":");
        js_quote(out, span_of(e->options->suspect));
    }
    if (envelope_is_cut(e))
        js_add_member(out, "omitted", e->omitted);
    if (!js_is_empty(e->omitted_meta))
        js_add_member(out, "omitted_meta", e->omitted_meta);
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        js_add_member(out, part_name(part), e->parts[part]);
    buf_add_string(out, "}}");
}

/* Finds the total and the metadata's share, which are themselves part of what they count. */
static void solve_counts(struct counts *counts, const struct counter *counter, uint64_t weight)
{
    struct numbers numbers = {counter};
    weight = weight_with_number(&numbers, weight, counts->data);
    weight = weight_with_number(&numbers, weight, counts->status);
    for (int round = 0; round < SOLVE_ROUNDS; round++) {
        uint64_t with_total = weight_with_number(&numbers, weight, counts->total);
        size_t total = weight_in_tokens(weight_with_number(&numbers, with_total, counts->metadata));
        if (total == counts->total)
            break;
        counts->total = total;
        counts->metadata = total - counts->data - counts->status;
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
static void write_json(struct view *out, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text;
    size_t weighed = 0;
    /* Reserve it all now: growing by doubling could waste as much memory as the answer takes. */
    buf_room(text, envelope_size(e) + e->omitted.n + e->omitted_meta.n + 512);

    buf_add_string(text, e->code == 0 ? "{\"success\":true" : "{\"success\":false");
    uint64_t status = weigh_more(counter, text, &weighed);
    buf_add_string(text, e->code == 0 ? ",\"data" : ",\"error");
    uint64_t metadata = weigh_more(counter, text, &weighed);
    buf_add_string(text, "\":");
    out->payload_at = text->n;
    buf_add(text, e->parts[PART_PAYLOAD]);
    buf_add_string(text, ",\"");
    uint64_t data = weigh_more(counter, text, &weighed);

    struct counts counts = {0};
    add_meta_start(text, e);
    size_t end_at = text->n;
    add_meta_end(text, e, &counts);
    metadata += weigh_more(counter, text, &weighed);
    counts.status = weight_in_tokens(status);
    counts.data = weight_in_tokens(data);
    solve_counts(&counts, counter, status + data + metadata);
    text->n = end_at;
    add_meta_end(text, e, &counts);
    out->tokens = counts.total;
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
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        markdown_add_section(out, part_name(part), e->parts[part]);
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
    if (e->options->markdown)
        write_markdown(out, e);
    else
        write_json(out, e);
}
