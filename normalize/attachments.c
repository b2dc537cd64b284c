#include "normalize/attachments.h"

#include "normalize/text/block.h"
#include "json/json.h"

#define BASE64_MIN 16      /* anything shorter may be an ordinary word */
#define SEARCH_DEPTH_MAX 4 /* how deep in structuredContent a block is looked for */

struct attachment {
    struct span base64; /* as it is spelled in JSON */
    size_t number;
};

static size_t base64_length(struct span text)
{
    size_t n = 0;
    while (n < text.n) {
        if (is_letter(text.p[n]) || is_digit(text.p[n]) || is_one_of(text.p[n], "+/="))
            n++;
        else if (span_starts(span_after(text, n), "\\/"))
            n += 2;
        else
            break;
    }
    return n;
}

/* Absent unless the value is an image, audio or blob block. */
static struct span base64_of(struct span block)
{
    struct span data = js_get(block, "data");
    if (data.n == 0)
        data = js_get(js_get(block, "resource"), "blob");
    if (js_type(data) != JS_STRING || data.n < BASE64_MIN + 2)
        return SPAN_NONE;
    data = (struct span){data.p + 1, data.n - 2};
    return base64_length(data) == data.n ? data : SPAN_NONE;
}

static int compare(const void *a, const void *b)
{
    struct span x = ((const struct attachment *)a)->base64,
                y = ((const struct attachment *)b)->base64;
    return x.n != y.n ? (x.n > y.n) - (x.n < y.n) : memcmp(x.p, y.p, x.n);
}

/* A sorted array of struct attachment. */
static struct buf index_of(struct span blocks)
{
    struct buf index = {0};
    size_t number = 0;
    for (struct js_walk w = js_elements(blocks); js_next(&w);) {
        struct attachment attachment = {base64_of(w.value), ++number};
        if (attachment.base64.n > 0)
            buf_add_bytes(&index, &attachment, sizeof attachment);
    }
    if (index.n > 0)
        qsort(index.p, index.n / sizeof(struct attachment), sizeof(struct attachment), compare);
    return index;
}

static const struct attachment *find(const struct buf *index, struct span base64)
{
    struct attachment key = {base64};
    if (index->n == 0 || base64.n < BASE64_MIN)
        return NULL;
    return bsearch(&key, index->p, index->n / sizeof key, sizeof key, compare);
}

static bool is_binary_block(struct span value)
{
    struct span type = js_get(value, "type");
    if (js_is(type, "resource"))
        return js_type(js_get(js_get(value, "resource"), "uri")) == JS_STRING;
    return (js_is(type, "image") || js_is(type, "audio")) &&
           js_type(js_get(value, "mimeType")) == JS_STRING;
}

static void collect(struct buf *found, const struct buf *index, struct span value, unsigned depth)
{
    if (is_binary_block(value)) {
        struct span base64 = base64_of(value);
        if (base64.n > 0 && find(index, base64) == NULL) {
            buf_add_char(found, ',');
            js_parse(value, JS_LENIENT | JS_ANY_DEPTH, found);
        }
        return;
    }
    struct js_walk w = js_type(value) == JS_ARRAY ? js_elements(value) : js_members(value);
    while (depth < SEARCH_DEPTH_MAX && js_next(&w))
        collect(found, index, w.value, depth + 1);
}

void attachments_add_from(struct buf *blocks, struct span structured)
{
    if (!span_contains(structured, "\"mimeType\"") && !span_contains(structured, "\"blob\""))
        return;
    struct buf index = index_of(buf_span(blocks)), found = {0};
    collect(&found, &index, structured, 0);
    if (found.n > 0) {
        if (blocks->n > 0)
            blocks->n--;
        else
            found.p[0] = '[';
        buf_add(blocks, buf_span(&found));
        buf_add_char(blocks, ']');
    }
    buf_free(&index);
    buf_free(&found);
}

void attachments_refer_to(struct span blocks, struct buf *json)
{
    struct buf index = index_of(blocks), out = {0};
    size_t copied = 0;
    bool in_string = false;
    for (size_t at = 0, length; index.n > 0 && at < json->n; at += length) {
        length = in_string ? base64_length(span_after(buf_span(json), at)) : 0;
        const struct attachment *attachment = find(&index, (struct span){json->p + at, length});
        if (attachment != NULL) {
            buf_add_bytes(&out, json->p + copied, at - copied);
            buf_printf(&out, "[attachment %zu]", attachment->number);
            copied = at + length;
        } else if (length == 0) {
            in_string ^= json->p[at] == '"';
            length = json->p[at] != '\\' ? 1 : json->p[at + 1] == 'u' ? strlen("\\u0000") : 2;
        }
    }
    if (copied > 0) {
        buf_add(&out, span_after(buf_span(json), copied));
        buf_free(json);
        *json = out;
    }
    buf_free(&index);
}
