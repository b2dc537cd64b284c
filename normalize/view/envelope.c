/* The envelope as JSON. */
#include "normalize/view/envelope.h"

#include <stdio.h>
#include <time.h>

#include "normalize/json/json.h"
#include "normalize/view/weight.h"

struct tally {
    size_t total, data, metadata, status;
};

const char *part_name(enum part part)
{
    static const char *const names[PART_COUNT] = {
        [PART_UPSTREAM] = "upstream", [PART_TEXT] = "text", [PART_CONTENT] = "content"};
    return names[part];
}

const char *format_name(enum answer_format format)
{
    static const char *const names[] = {[FORMAT_JSON] = "json",
                                        [FORMAT_MARKDOWN] = "markdown",
                                        [FORMAT_TEXT] = "text",
                                        [FORMAT_MIXED] = "mixed"};
    return names[format];
}

void add_timestamp(struct buf *out, uint64_t ms)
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

uint64_t weight_with_number(const struct counter *counter, uint64_t weight, size_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%zu", number);
    return weight - weight_of(counter, SPAN("0")) + weight_of(counter, span_of(digits));
}

static void add_number(struct buf *out, const char *before, uint64_t number)
{
    buf_add_string(out, before);
    buf_add_uint(out, number);
}

static void add_list(struct buf *out, const char *before, struct span elements)
{
    buf_add_string(out, before);
    buf_add_char(out, '[');
    buf_add(out, elements);
    buf_add_char(out, ']');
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

static void add_meta_end(struct buf *out, const struct envelope *e, const struct tally *tally)
{
    add_number(out, ",\"token_estimate\":", tally->total);
    add_number(out, ",\"token_breakdown\":{\"data\":", tally->data);
    add_number(out, ",\"metadata\":", tally->metadata);
    add_number(out, ",\"status\":", tally->status);
    buf_add_char(out, '}');
    if (e->options->stale)
        js_add_member(out, "stale", SPAN("true"));
    if (envelope_is_cut(e))
        add_list(out, ",\"omitted\":", e->omitted);
    if (e->omitted_meta.n > 0)
        add_list(out, ",\"omitted_meta\":", e->omitted_meta);
    for (enum part part = PART_UPSTREAM; part < PART_COUNT; part++)
        js_add_member(out, part_name(part), e->parts[part]);
    buf_add_string(out, "}}");
}

/* Finds the total and the metadata's share, which are themselves part of what they count. */
static void settle(struct tally *tally, const struct counter *counter, uint64_t weight)
{
    weight = weight_with_number(counter, weight, tally->data);
    weight = weight_with_number(counter, weight, tally->status);
    for (int round = 0; round < SETTLE_ROUNDS; round++) {
        uint64_t with_total = weight_with_number(counter, weight, tally->total);
        size_t total = weight_in_tokens(weight_with_number(counter, with_total, tally->metadata));
        if (total == tally->total)
            break;
        tally->total = total;
        tally->metadata = total - tally->data - tally->status;
    }
}

/* Weighs what was written since the last call. */
static uint64_t weigh_more(const struct counter *counter, const struct buf *text, size_t *weighed)
{
    struct span more = span_after(buf_span(text), *weighed);
    *weighed = text->n;
    return weight_of(counter, more);
}

/* The text is weighed once, in stretches that each end between pieces. */
void envelope_write_json(struct view *out, const struct envelope *e)
{
    const struct counter *counter = &e->options->counter;
    struct buf *text = &out->text;
    size_t weighed = 0, size = 512 + e->options->endpoint.n + e->omitted.n + e->omitted_meta.n;
    for (enum part part = 0; part < PART_COUNT; part++)
        size += e->parts[part].n;
    text->n = 0;
    buf_room(text, size); /* at once, since doubling would waste as much as a large answer takes */

    buf_add_string(text, e->code == 0 ? "{\"success\":true" : "{\"success\":false");
    uint64_t status = weigh_more(counter, text, &weighed);
    buf_add_string(text, e->code == 0 ? ",\"data" : ",\"error");
    uint64_t metadata = weigh_more(counter, text, &weighed);
    buf_add_string(text, "\":");
    out->payload_at = text->n;
    buf_add(text, e->parts[PART_PAYLOAD]);
    buf_add_string(text, ",\"");
    uint64_t data = weigh_more(counter, text, &weighed);

    struct tally tally = {0};
    add_meta_start(text, e);
    size_t end_at = text->n;
    add_meta_end(text, e, &tally);
    metadata += weigh_more(counter, text, &weighed);
    tally.status = weight_in_tokens(status);
    tally.data = weight_in_tokens(data);
    settle(&tally, counter, status + data + metadata);
    text->n = end_at;
    add_meta_end(text, e, &tally);
    out->tokens = tally.total;
}
