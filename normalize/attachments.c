#include "normalize/attachments.h"

#include "normalize/answer.h"
#include "normalize/text/block.h"
#include "json/json.h"

#define BASE64_MIN 16      /* anything shorter may be an ordinary word */
#define SEARCH_DEPTH_MAX 4 /* how deep in structuredContent a block is looked for */
#define FILE_MIN 1024      /* a smaller file costs a model little, and stays where it is */

struct attachment {
    struct span base64; /* as it is spelled in JSON */
    size_t number;
};

/* Some JSON writers escape the punctuation of base64. */
static size_t escape_length(struct span text)
{
    static const char *const escapes[] = {"\\/",     "\\u002B", "\\u002b", "\\u002F",
                                          "\\u002f", "\\u003D", "\\u003d"};
    for (size_t i = 0; i < COUNT(escapes); i++)
        if (span_starts(text, escapes[i]))
            return strlen(escapes[i]);
    return 0;
}

static size_t base64_length(struct span text)
{
    size_t n = 0;
    for (size_t step = 1; step > 0 && n < text.n; n += step) {
        char c = text.p[n];
        step = c == '\\' ? escape_length(span_after(text, n))
                         : is_letter(c) || is_digit(c) || is_one_of(c, "+/=");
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

/* `found` has a comma before each block. */
static void append(struct buf *blocks, struct buf *found)
{
    if (found->n == 0)
        return;
    if (blocks->n > 0)
        blocks->n--;
    else
        found->p[0] = '[';
    buf_add(blocks, buf_span(found));
    buf_add_char(blocks, ']');
}

void attachments_add_from(struct buf *blocks, struct span structured)
{
    if (!span_contains(structured, "\"mimeType\"") && !span_contains(structured, "\"blob\""))
        return;
    struct buf index = index_of(buf_span(blocks)), found = {0};
    collect(&found, &index, structured, 0);
    append(blocks, &found);
    buf_free(&index);
    buf_free(&found);
}

/* The media type of a file, by the base64 of its signature; NULL if it has none that we know. */
static const char *type_of_file(struct span base64)
{
    enum { RIFF_FORM_AT = 12 };
    static const struct {
        const char *start, *riff_form, *type;
    } files[] = {
        {"iVBORw0KGg", "", "image/png"},    {"/9j/", "", "image/jpeg"},
        {"\\/9j\\/", "", "image/jpeg"},     {"R0lGOD", "", "image/gif"},
        {"UklGR", "RUJQ", "image/webp"},    {"UklGR", "QVZF", "audio/wav"},
        {"SUQz", "", "audio/mpeg"},         {"T2dnUw", "", "application/ogg"},
        {"JVBERi0", "", "application/pdf"}, {"UEsDB", "", "application/zip"},
        {"H4sI", "", "application/gzip"},
    };
    for (size_t i = 0; i < COUNT(files); i++)
        if (span_starts(base64, files[i].start) &&
            span_starts(span_after(base64, RIFF_FORM_AT), files[i].riff_form))
            return files[i].type;
    return NULL;
}

/* Adds a block if the string, given without its quotes, is a file in base64 or as a data: URI. */
static void collect_file(struct buf *found, const struct buf *index, struct span text)
{
    if (span_starts(text, "data:") && !span_ends(span_cut(&text, ','), ";base64"))
        return;
    const char *type = text.n >= FILE_MIN ? type_of_file(text) : NULL;
    if (type == NULL || base64_length(text) < text.n || find(index, text) != NULL)
        return;
    struct span rest = span_of(type), kind = span_cut(&rest, '/');
    bool is_resource = span_is(kind, "application");
    if (is_resource)
        buf_printf(found, ",{\"type\":\"resource\",\"resource\":{\"uri\":\"attachment:file.%s\"",
                   rest.p);
    else
        buf_printf(found, ",{\"type\":\"%.*s\"", SPAN_ARG(kind));
    buf_printf(found, ",\"mimeType\":\"%s\",\"%s\":\"", type, is_resource ? "blob" : "data");
    buf_add(found, text);
    buf_add_string(found, is_resource ? "\"}" MOVED_FILE_ENDING : "\"" MOVED_FILE_ENDING);
}

void attachments_add_files(struct buf *blocks, struct span json)
{
    if (json.n < FILE_MIN)
        return;
    struct buf index = index_of(buf_span(blocks)), found = {0};
    const char *at = json.p, *end = json.p + json.n, *quote;
    while ((quote = memchr(at, '"', (size_t)(end - at))) != NULL) {
        at = js_skip(quote, end);
        collect_file(&found, &index, span_between(quote + 1, at - 1));
    }
    append(blocks, &found);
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
            buf_printf(&out, ATTACHMENT_OPENING "%zu]", attachment->number);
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
