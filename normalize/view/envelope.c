/* Serializes the envelope. In full JSON and in Markdown, it states its own count of tokens. */
#include "normalize/view/envelope.h"

#include <stdio.h>
#include <time.h>

#include "normalize/view/blocks.h"
#include "normalize/view/columns.h"
#include "normalize/view/markdown.h"
#include "normalize/view/reader.h"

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
                                        [FORMAT_MIXED] = "mixed",
                                        [FORMAT_LINES] = "text"};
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
static void add_notices(struct buf *out, const struct envelope *e, const struct view *view)
{
    if (e->options->stale)
        js_add_member(out, "stale", SPAN("true"));
    if (e->options->stale)
        add_number(out, ",\"age_seconds\":", e->options->age_s);
    if (e->options->invalidated)
        js_add_member(out, "invalidated", SPAN("true"));
    if (e->options->suspect != NULL) {
        js_comma(out);
        buf_add_string(out, "\"suspect\":");
        js_quote(out, span_of(e->options->suspect));
    }
    js_add_member(out, "selected", e->options->selected);
    js_add_member(out, "hint", e->options->hint);
    if (e->options->matched_lines > 0) {
        js_comma(out);
        add_number(out, "\"matched_lines\":", e->options->matched_lines);
    }
    js_add_member(out, "lines", e->lines);
    if (envelope_is_cut(e))
        js_add_member(out, "omitted", e->omitted);
    if (!js_is_empty(e->omitted_meta))
        js_add_member(out, "omitted_meta", e->omitted_meta);
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        js_add_member(out, part_name(part), e->parts[part]);
    if (!view->follows_layout)
        js_add_member(out, "layout", e->layout);
}

/* Whether `meta` says that the data is not all, or not current. It then comes first, so that it
 * outlives a client's own cut. */
static bool has_warning(const struct envelope *e)
{
    const struct render_options *options = e->options;
    return envelope_is_cut(e) || options->stale || options->invalidated ||
           options->suspect != NULL || options->selected.n > 0;
}

/* Replaces what `out` held with the members of `meta`. In compact there may be none. */
static void write_meta(struct buf *out, const struct envelope *e, const struct view *view)
{
    out->n = 0;
    if (e->options->format == VIEW_JSON)
        envelope_write_figures(out, e, view);
    add_notices(out, e, view);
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

/* The text is weighed once, in sections that each end at a boundary between pieces. */
struct sections {
    const struct counter *counter;
    size_t weighed; /* bytes */
    uint64_t status, data, metadata;
};

/* Weighs what was written since the last call. */
static uint64_t weigh_more(struct sections *s, const struct buf *text)
{
    struct span more = span_after(buf_span(text), s->weighed);
    s->weighed = text->n;
    return tokens_weight(s->counter, more);
}

/* Text as blocks */

static struct span kept_text(struct span value)
{
    return span_starts(value, "{\"_text\":") ? sole_string(value) : SPAN_NONE;
}

/* Whether the value is that of several blocks, of which any, or all, are text that was kept. An
 * array of one text would look like that text alone. */
static bool has_kept_texts(struct span value, bool all)
{
    size_t count = 0, kept = 0;
    for (struct js_walk w = js_elements(value); js_next(&w); count++)
        kept += kept_text(w.value).n > 0;
    return count > 1 && kept >= (all ? count : 1);
}

/* A typed tool has its own name for `_text`, as in {"content":"…"}. */
bool is_whole_text(const struct answer *answer)
{
    struct span data = answer->payload;
    if (answer->code != 0 || answer->format == FORMAT_LINES)
        return answer->code == 0;
    if (answer->format != FORMAT_JSON && (kept_text(data).n > 0 || has_kept_texts(data, false)))
        return true;
    return kept_text(data).n == 0 && span_contains(sole_string(data), "\\n");
}

/* Writes the array of the texts that the data holds, if blocks can say all that it does. */
static void write_texts(struct buf *out, const struct envelope *e)
{
    struct span data = e->parts[PART_PAYLOAD], text = kept_text(data);
    if (text.n == 0) {
        /* Any name but `_text` is told only by the path of a cut. */
        text = js_type(data) == JS_STRING ? data
               : js_is_empty(e->omitted)  ? text
                                          : sole_string(data);
        text.n = span_is(text, "\"\"") ? 0 : text.n;
    }
    /* A text that a cut has emptied to {} could not be told from JSON. */
    if (text.n == 0 && !has_kept_texts(data, !js_is_empty(e->omitted)))
        return;
    struct buf json = {0};
    buf_add_char(out, '[');
    buf_add(out, text);
    for (struct js_walk w = js_elements(data); js_next(&w); json.n = 0) {
        js_comma(out);
        if (kept_text(w.value).n > 0) {
            buf_add(out, kept_text(w.value));
        } else {
            columns_write(&json, w.value);
            js_quote(out, buf_span(&json));
        }
    }
    buf_add_char(out, ']');
    buf_free(&json);
}

/* Escapes make a long message, such as a stack trace, a seventh dearer. So it follows as a text,
 * and `error` gets the error with only the first line. Any other error stays as it is. */
static void move_long_message(struct buf *error, struct buf *texts, const struct envelope *e)
{
    enum { MESSAGE_MIN = 1024, FIRST_LINE_MAX = 200 };
    struct span whole = e->parts[PART_PAYLOAD], message = js_get(whole, "message");
    if (message.n < MESSAGE_MIN || envelope_is_cut(e))
        return;
    const char *at = message.p + 1, *end = message.p + message.n;
    for (size_t size; !is_line_feed(at, size = js_character_size(at, end)); at += size)
        if (size == 0 || at - message.p > FIRST_LINE_MAX)
            return;
    buf_add(error, span_between(whole.p, at));
    buf_add(error, span_between(end - 1, whole.p + whole.n));
    buf_printf(texts, "[%.*s]", SPAN_ARG(message));
}

static size_t texts_tokens(const struct counter *counter, struct span texts)
{
    struct buf scratch = {0};
    size_t tokens = 0;
    for (struct js_walk w = js_elements(texts); js_next(&w);)
        tokens += tokens_count(counter, js_text(w.value, &scratch));
    buf_free(&scratch);
    return tokens;
}

/* JSON and compact */

static void add_payload(struct view *out, struct sections *s, const struct envelope *e)
{
    struct buf *text = &out->text;
    struct span payload = e->parts[PART_PAYLOAD];
    buf_add_string(text, e->code == 0 ? ",\"data" : ",\"error");
    s->metadata += weigh_more(s, text);
    buf_add_string(text, "\":");
    size_t start = text->n;
    (e->code == 0 && e->options->format == VIEW_COMPACT ? columns_write : buf_add)(text, payload);
    bool is_whole = out->texts.n == 0 && span_equal(span_after(buf_span(text), start), payload);
    out->payload_at = is_whole ? start : 0;
}

/* Returns where the members of `meta` start. `opening` is what is still to write of its name. */
static size_t add_meta(struct buf *text, const char *opening, struct span members)
{
    buf_add_string(text, opening);
    buf_add(text, members);
    buf_add_char(text, '}');
    return text->n - 1 - members.n;
}

/* Writes the envelope with these members of `meta`, and returns where they start. */
static size_t add_envelope(struct view *out, struct sections *s, const struct envelope *e,
                           struct span meta)
{
    struct buf *text = &out->text;
    bool has_payload = out->texts.n == 0 || e->code != 0;
    bool leads = meta.n > 0 && (!has_payload || has_warning(e)), trails = meta.n > 0 && !leads;
    /* Reserve it all now: growing by doubling could waste as much memory as the answer takes. */
    buf_room(text, has_payload * e->parts[PART_PAYLOAD].n + meta.n + 128);
    buf_add_string(text, e->code == 0 ? "{\"success\":true" : "{\"success\":false");
    s->status = weigh_more(s, text);
    size_t meta_at = leads ? add_meta(text, ",\"meta\":{", meta) : 0;
    if (has_payload)
        add_payload(out, s, e);
    buf_add_string(text, trails ? ",\"" : "}");
    *(has_payload ? &s->data : &s->metadata) += weigh_more(s, text);
    if (trails) {
        meta_at = add_meta(text, "meta\":{", meta);
        buf_add_char(text, '}');
        s->metadata += weigh_more(s, text);
    }
    return meta_at;
}

/* Puts the full `meta` with its true counts in place of the one that had 0 for each. */
static void replace_meta(struct view *out, const struct envelope *e, struct buf *meta, size_t at)
{
    size_t old_end = at + meta->n, old_size = meta->n;
    write_meta(meta, e, out);
    size_t more = meta->n - old_size;
    buf_room(&out->text, more);
    memmove(out->text.p + old_end + more, out->text.p + old_end, out->text.n - old_end);
    memcpy(out->text.p + at, meta->p, meta->n);
    out->text.n += more;
    out->payload_at += out->payload_at > at ? more : 0;
}

static void write_json(struct view *out, const struct envelope *e)
{
    struct sections s = {&e->options->counter};
    struct buf meta = {0}, error = {0};
    struct envelope shown = *e;
    if (e->is_text)
        write_texts(&out->texts, e);
    else if (e->code != 0 && sends_text_as_blocks(e->options))
        move_long_message(&error, &out->texts, e);
    if (error.n > 0)
        shown.parts[PART_PAYLOAD] = buf_span(&error);
    out->follows_layout =
        e->parts[PART_CONTENT].n == 0 && layout_fits_texts(e->layout, buf_span(&out->texts));
    write_meta(&meta, e, out);
    size_t meta_at = add_envelope(out, &s, &shown, buf_span(&meta));
    out->status_tokens = weight_in_tokens(s.status);
    out->data_tokens = weight_in_tokens(s.data);
    if (e->options->format == VIEW_JSON) {
        solve_total(out, s.counter, s.status + s.data + s.metadata);
        replace_meta(out, e, &meta, meta_at);
    } else {
        size_t following = texts_tokens(s.counter, buf_span(&out->texts));
        out->data_tokens += following;
        out->tokens = weight_in_tokens(s.status + s.data + s.metadata) + following;
    }
    buf_free(&meta);
    buf_free(&error);
}

static void write_markdown(struct view *out, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text;
    markdown_add_envelope(text, e);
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
    *out = (struct view){out->text, out->texts, .truncated = envelope_is_cut(e)};
    out->text.n = out->texts.n = 0;
    (e->options->format == VIEW_MARKDOWN ? write_markdown : write_json)(out, e);
}
