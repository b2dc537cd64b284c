#include "normalize/content.h"

#include "normalize/attachments.h"
#include "normalize/equivalence.h"
#include "json/json.h"

#define PLAIN_BLOCK_MAX sizeof "{\"type\": \"text\", \"text\": }"
#define COMPARED_BLOCKS_MAX 16 /* each is compared with all of structuredContent */

/* The text of a text block, as a JSON string. Absent for any other block. */
static struct span text_of(struct span block)
{
    struct span text = SPAN_NONE, type = SPAN_NONE;
    for (struct js_walk w = js_members(block); js_next(&w);) {
        if (js_is(w.name, "text"))
            text = w.value;
        else if (js_is(w.name, "type"))
            type = w.value;
    }
    return js_is(type, "text") && js_type(text) == JS_STRING ? text : SPAN_NONE;
}

static void add_text(struct content *content, struct span string)
{
    if (content->count++ > 0)
        buf_add_char(&content->text, '\n');
    js_unquote(&content->text, string);
    buf_add_bytes(&content->ends, &content->text.n, sizeof content->text.n);
}

/* Writes a text block less its text, or the type of any other. True if a text block has more. */
static bool write_layout_entry(struct buf *out, struct span block, bool is_text)
{
    bool has_more = false;
    buf_add_char(out, '{');
    for (struct js_walk w = js_members(block); js_next(&w);) {
        if (js_type(w.value) == JS_NULL ||
            (is_text ? js_is(w.name, "text") : !js_is(w.name, "type")))
            continue;
        js_comma(out);
        js_parse(w.name, JS_LENIENT, out);
        buf_add_char(out, ':');
        if (js_parse(w.value, JS_LENIENT, out).error != JS_OK) /* nested too deep */
            buf_add_string(out, "null");
        has_more |= !js_is(w.name, "type");
    }
    return has_more;
}

/* Adds an entry, which lacks its closing brace, for a run of blocks that are alike. */
static void add_layout_run(struct buf *layout, struct span entry, size_t count)
{
    if (count == 0)
        return;
    buf_add_char(layout, layout->n == 0 ? '[' : ',');
    buf_add(layout, entry);
    if (count > 1) {
        js_comma(layout);
        buf_printf(layout, "\"count\":%zu", count);
    }
    buf_add_char(layout, '}');
}

static void read_layout(struct buf *layout, struct span blocks)
{
    struct buf entry = {0}, run = {0};
    size_t count = 0;
    bool is_needed = false, after_attachment = false;
    for (struct js_walk w = js_elements(blocks); js_next(&w); count++, entry.n = 0) {
        bool is_text = text_of(w.value).n > 0;
        is_needed |= write_layout_entry(&entry, w.value, is_text) || (is_text && after_attachment);
        after_attachment |= !is_text;
        if (!span_equal(buf_span(&entry), buf_span(&run))) {
            add_layout_run(layout, buf_span(&run), count);
            count = run.n = 0;
            buf_add(&run, buf_span(&entry));
        }
    }
    add_layout_run(layout, buf_span(&run), count);
    buf_add_char(layout, ']');
    if (!is_needed)
        buf_free(layout);
    buf_free(&entry);
    buf_free(&run);
}

static void read_blocks(struct content *content, struct span blocks)
{
    bool is_plain = true; /* nothing but text blocks of two members, which need no layout */
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        struct span text = text_of(w.value);
        is_plain &= text.n > 0 && w.value.n - text.n < PLAIN_BLOCK_MAX;
        if (text.n > 0) {
            add_text(content, text);
        } else {
            buf_add_char(&content->blocks, content->blocks.n == 0 ? '[' : ',');
            js_parse(w.value, JS_LENIENT | JS_ANY_DEPTH, &content->blocks);
        }
    }
    if (content->blocks.n > 0)
        buf_add_char(&content->blocks, ']');
    if (!is_plain)
        read_layout(&content->layout, blocks);
}

/* The Python SDK sends a value that is not an object as {"result": value}. */
static struct span unwrap(struct span structured)
{
    struct js_walk w = js_members(structured);
    if (!js_next(&w) || !js_is(w.name, "result"))
        return structured;
    struct span result = w.value;
    return js_next(&w) ? structured : result;
}

/* Treats structuredContent that is a string as the text, unless the text blocks differ from it. */
static void move_structured_string(struct content *content)
{
    if (span_trim(buf_span(&content->text)).n == 0)
        content->count = content->text.n = content->ends.n = 0;
    if (js_type(content->structured) != JS_STRING || content_text_differs(content))
        return;
    content->count = content->text.n = content->ends.n = 0;
    add_text(content, content->structured);
    content->structured = SPAN_NONE;
}

/* `toolResult` is where revision 2024-10-07 had the answer. Some servers send a bare object. */
static struct span stray_answer(struct content *content, struct span result)
{
    static const char *const protocol[] = {"content", "structuredContent", "isError",
                                           "_meta",   "resultType",        NULL};
    buf_add_char(&content->stray, '{');
    js_add_members(&content->stray, result, protocol);
    buf_add_char(&content->stray, '}');
    struct js_walk w = js_members(buf_span(&content->stray));
    if (!js_next(&w) || !js_is(w.name, "toolResult")) {
        content->is_guessed = true;
        return buf_span(&content->stray);
    }
    struct span value = w.value;
    return js_next(&w) ? buf_span(&content->stray) : value;
}

static bool is_tool_result(struct span value)
{
    struct js_walk w = js_elements(js_get(value, "content"));
    if (!js_next(&w) || js_type(js_get(w.value, "type")) != JS_STRING)
        return false;
    for (w = js_members(value); js_next(&w);)
        if (!js_is(w.name, "content") && !js_is(w.name, "isError"))
            return false;
    return true;
}

void content_read(struct content *content, struct span result)
{
    *content = (struct content){0};
    struct span blocks = SPAN_NONE;
    for (struct js_walk w = js_members(result); js_next(&w);) {
        if (js_is(w.name, "content"))
            blocks = w.value;
        else if (js_is(w.name, "isError"))
            content->is_error = js_type(w.value) == JS_TRUE;
        else if (js_is(w.name, "structuredContent") && js_type(w.value) != JS_NULL)
            content->wrapped = w.value;
    }
    if (js_type(blocks) <= JS_NULL && content->wrapped.n == 0) {
        blocks = stray_answer(content, result);
        if (is_tool_result(blocks)) {
            content->is_error |= js_type(js_get(blocks, "isError")) == JS_TRUE;
            blocks = js_get(blocks, "content");
        } else {
            content->wrapped = blocks;
            blocks = SPAN_NONE;
        }
    }
    read_blocks(content, blocks);
    attachments_add_from(&content->blocks, content->wrapped);
    content->structured = unwrap(content->wrapped);
    /* `content` must be an array. If it is some other value, that value is kept as the data. */
    if (content->wrapped.n == 0 && js_type(blocks) != JS_ARRAY && js_type(blocks) != JS_NULL)
        content->structured = content->wrapped = blocks;
    if (content->structured.n > 0)
        move_structured_string(content);
}

void content_free(struct content *content)
{
    buf_free(&content->text);
    buf_free(&content->blocks);
    buf_free(&content->layout);
    buf_free(&content->ends);
    buf_free(&content->stray);
}

struct span content_text(const struct content *content, size_t index)
{
    const size_t *ends = (const size_t *)content->ends.p;
    size_t start = index > 0 ? ends[index - 1] + 1 : 0;
    return (struct span){content->text.p + start, ends[index] - start};
}

/* The Python SDK sends a list as one block for each element. */
static bool repeats_elements(const struct content *content, struct span array)
{
    size_t index = 0;
    for (struct js_walk w = js_elements(array); index < content->count && js_next(&w); index++)
        if (!text_is_equivalent(content_text(content, index), w.value))
            return false;
    return index == content->count;
}

bool content_text_differs(const struct content *content)
{
    if (content->count == 0)
        return false;
    struct span text = buf_span(&content->text);
    struct buf compact = {0};
    bool same = false;
    if (js_parse(content->wrapped, JS_LENIENT, &compact).error == JS_OK) {
        struct span whole = buf_span(&compact), value = unwrap(whole);
        same = text_is_equivalent(text, value) || repeats_elements(content, value) ||
               (value.n < whole.n && text_is_equivalent(text, whole));
    }
    buf_free(&compact);
    return !same;
}

void content_add_own_text(struct buf *out, const struct content *content, struct span structured)
{
    if (text_repeats_part(buf_span(&content->text), structured))
        return;
    bool compares_each = content->count > 1 && content->count <= COMPARED_BLOCKS_MAX;
    for (size_t i = 0, written = 0; i < content->count; i++) {
        if (compares_each && text_repeats_part(content_text(content, i), structured))
            continue;
        buf_add_bytes(out, "\n", written++ > 0);
        buf_add(out, content_text(content, i));
    }
}
