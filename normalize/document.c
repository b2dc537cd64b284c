#include "normalize/document.h"

#include "base/words.h"
#include "normalize/text/text.h"
#include "json/json.h"

static struct span *member_of(struct marks *marks, struct span name)
{
    const struct {
        const char *name;
        struct span *member;
    } members[] = {{"success", &marks->success}, {"status", &marks->status},
                   {"data", &marks->data},       {"error", &marks->error},
                   {"meta", &marks->meta},       {"metadata", &marks->metadata}};
    for (size_t i = 0; i < COUNT(members); i++)
        if (js_is(name, members[i].name))
            return members[i].member;
    return NULL;
}

/* One walk finds them all: each js_get() would cross the whole payload again. */
static void read_marks(struct marks *marks, struct span json)
{
    for (struct js_walk w = js_members(json); js_next(&w);) {
        struct span *member = member_of(marks, w.name);
        marks->others |= member == NULL || member->n > 0;
        if (member != NULL)
            *member = w.value;
        else if (js_is(w.name, "ok"))
            marks->ok = w.value;
        else if (js_is(w.name, "state"))
            marks->state = w.value;
        else if (js_is(w.name, "errors"))
            marks->errors = w.value;
    }
}

void document_read(struct document *document, struct span text)
{
    *document = (struct document){.text = span_skip_bom(text)};
    struct span string = span_trim(document->text);
    if (js_type(string) == JS_STRING && js_parse(string, JS_LENIENT, NULL).error == JS_OK) {
        document->quoted = true;
        document->text = span_skip_bom(js_text(string, &document->unquoted));
    }
    struct js_scan scan = js_parse(document->text, JS_LENIENT, &document->compact);
    document->too_deep = scan.depth > DATA_DEPTH_MAX;
    if (scan.error == JS_OK && !document->too_deep)
        document->json = buf_span(&document->compact);
    read_marks(&document->marks, document->json);
}

void document_free(struct document *document)
{
    buf_free(&document->unquoted);
    buf_free(&document->compact);
}

bool document_is_envelope(const struct document *document)
{
    const struct marks *o = &document->marks;
    bool success = js_type(o->success) == JS_TRUE || js_type(o->success) == JS_FALSE;
    bool status =
        js_is(o->status, "success") || js_is(o->status, "ok") || js_is(o->status, "error");
    /* A `success` or `status` that says anything else is data, which unwrapping would lose. */
    return !o->others && (success || status) && (success || o->success.n == 0) &&
           (status || o->status.n == 0) && (o->data.n > 0 || o->error.n > 0);
}

enum answer_format document_write(const struct document *document, struct buf *out)
{
    if (document->json.n > 0) {
        buf_add(out, document->json);
        return FORMAT_JSON;
    }
    if (span_trim(document->text).n == 0)
        buf_add(out, SPAN("null"));
    else if (document->too_deep)
        text_keep_whole(out, document->text);
    else
        return text_read(out, document->text);
    return FORMAT_TEXT;
}

bool string_is_among(struct span string, const char *list)
{
    char word[32];
    size_t n = 0;
    if (js_type(string) != JS_STRING || string.n > sizeof word)
        return false;
    for (size_t i = 1; i + 1 < string.n; i++)
        if (string.p[i] != '_' && string.p[i] != '-')
            word[n++] = string.p[i];
    return word_is_among((struct span){word, n}, list);
}

int error_status_of(struct span name, struct span value)
{
    int64_t number = 0;
    if (js_type(value) == JS_STRING)
        value = (struct span){value.p + 1, value.n - 2};
    bool is_status =
        value.n == strlen("404") && js_to_int(value, &number) && number >= 400 && number <= 599;
    return is_status &&
                   string_is_among(name, " status code statuscode errorcode httpstatus httpcode ")
               ? (int)number
               : 0;
}
