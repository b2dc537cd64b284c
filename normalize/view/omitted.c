#include "normalize/view/omitted.h"

#include <sys/param.h>

#include "normalize/view/outline.h"

/* An outline should be short, however large the budget is. */
#define OUTLINE_BYTES_MAX 1200

struct cut {
    struct span value;
    const char *rest;
    size_t entry_end; /* the offset of the entry's closing brace */
};

void omitted_begin(struct omitted *list)
{
    list->text.n = list->cuts.n = 0;
    buf_add_char(&list->text, '[');
}

void omitted_write_lines(struct buf *out, size_t first, size_t count, size_t total)
{
    if (count > 0)
        buf_printf(out, "\"%zu-%zu of %zu\"", first, first + count - 1, total);
    else
        buf_printf(out, "\"%zu (in part) of %zu\"", first, total);
}

void omitted_add(struct omitted *list, const struct render_options *options, struct span path,
                 size_t shown, size_t lines, const struct position *rest)
{
    struct buf *out = &list->text;
    js_comma(out);
    buf_add_string(out, "{\"path\":\"");
    buf_add(out, path);
    buf_printf(out, "\",\"shown\":%zu,\"total\":%zu,", shown, shown + rest->count);
    if (rest->lines > 0 && shown > 0) {
        buf_add_string(out, "\"lines\":");
        omitted_write_lines(out, rest->line - lines, lines, rest->lines);
        buf_add_char(out, ',');
    }
    if (options->write_cursor == NULL) {
        buf_add_string(out, "\"note\":\"The answer was not stored, so the rest cannot be read.\"}");
        return;
    }
    struct buf position = {0};
    position_write(&position, rest);
    buf_add_string(out, "\"cursor\":\"");
    options->write_cursor(options->context, buf_span(&position), out);
    buf_add_string(out, "\"}");
    buf_free(&position);
}

void omitted_extend_path(struct buf *path, struct span name)
{
    struct buf plain = {0}; /* with no ~ or / hidden in an escape */
    js_respell(&plain, name);
    buf_add_char(path, '/');
    for (const char *p = plain.p + 1; p < plain.p + plain.n - 1; p++) {
        if (*p == '~' || *p == '/')
            buf_add_string(path, *p == '~' ? "~0" : "~1");
        else
            buf_add_char(path, *p);
    }
    buf_free(&plain);
}

static struct cut *cuts_of(const struct omitted *list, size_t *count)
{
    *count = list->cuts.n / sizeof(struct cut);
    return (struct cut *)(void *)list->cuts.p;
}

void omitted_describe(struct omitted *list, struct span value, const char *rest)
{
    /* Cuts within a value come just before its own. The outline of an array covers them. */
    size_t count;
    const struct cut *cuts = cuts_of(list, &count);
    while (js_type(value) == JS_ARRAY && count > 0 && cuts[count - 1].value.p > value.p &&
           cuts[count - 1].value.p < value.p + value.n)
        list->cuts.n = --count * sizeof *cuts;
    buf_add_bytes(&list->cuts, &(struct cut){value, rest, list->text.n - 1}, sizeof *cuts);
}

/* NULL once too many values have been scanned. */
static const struct outline *outline_of(struct omitted *list, struct span value)
{
    for (size_t i = 0; i < COUNT(list->outlines); i++) {
        if (list->outlines[i].value == NULL) {
            list->outlines[i].value = value.p;
            list->outlines[i].outline = outline_new(value, list->data);
        }
        if (list->outlines[i].value == value.p)
            return list->outlines[i].outline;
    }
    return NULL;
}

/* Names the members that are not shown, as far as `room` goes. Returns whether that is all. */
static bool add_names(struct buf *out, const struct cut *cut, size_t room)
{
    size_t start = out->n, count = 0;
    struct js_walk w = js_members(cut->value);
    w.at = cut->rest;
    buf_add_string(out, ",\"members\":[");
    for (; js_next(&w) && out->n - start + w.name.n <= room; count++) {
        js_comma(out);
        buf_add(out, w.name);
    }
    buf_add_char(out, ']');
    out->n = count > 0 ? out->n : start;
    return w.value.n == 0;
}

/* Spends up to `share` of the room for outlines, and any of that for names. */
static void describe(struct buf *out, struct omitted *list, const struct cut *cut,
                     struct description_room *room, size_t share)
{
    const struct outline *outline = share > 0 ? outline_of(list, cut->value) : NULL;
    struct buf text = {0};
    unsigned levels = outline != NULL ? outline_write(&text, outline, share) : 0;
    /* An outline that had to drop all levels but the first says no more than `total` does. */
    if (levels > 1) {
        buf_add_string(out, ",\"outline\":");
        js_quote(out, buf_span(&text));
        room->outlines -= text.n;
        share -= text.n;
        if (outline_query(outline).n > 0) {
            buf_add_string(out, ",\"query\":");
            js_quote(out, outline_query(outline));
        }
    }
    buf_free(&text);
    if (js_type(cut->value) != JS_OBJECT || (levels > 1 && !outline_is_wide(outline)))
        return;
    size_t start = out->n;
    if (add_names(out, cut, room->names)) {
        room->names -= MIN(room->names, out->n - start);
    } else {
        out->n = start;
        add_names(out, cut, share);
        room->outlines -= MIN(room->outlines, out->n - start);
    }
}

static int by_size_descending(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    return a->value.n != b->value.n ? (a->value.n < b->value.n) - (a->value.n > b->value.n)
                                    : (a->entry_end > b->entry_end) - (a->entry_end < b->entry_end);
}

static int by_entry(const void *left, const void *right)
{
    const struct cut *a = left, *b = right;
    return (a->entry_end > b->entry_end) - (a->entry_end < b->entry_end);
}

struct span omitted_end(struct omitted *list, struct description_room room)
{
    buf_add_char(&list->text, ']');
    size_t count, copied = 0;
    struct cut *cuts = cuts_of(list, &count);
    if (count == 0 || room.outlines == 0)
        return buf_span(&list->text);
    if (count > OUTLINES_MAX) {
        qsort(cuts, count, sizeof *cuts, by_size_descending);
        qsort(cuts, count = OUTLINES_MAX, sizeof *cuts, by_entry);
    }
    struct buf text = {0};
    for (size_t i = 0; i < count; copied = cuts[i++].entry_end) {
        buf_add_bytes(&text, list->text.p + copied, cuts[i].entry_end - copied);
        describe(&text, list, &cuts[i], &room, MIN(room.outlines / (count - i), OUTLINE_BYTES_MAX));
    }
    buf_add(&text, span_after(buf_span(&list->text), copied));
    buf_free(&list->text);
    list->text = text;
    return buf_span(&text);
}

void omitted_free(struct omitted *list)
{
    for (size_t i = 0; i < COUNT(list->outlines) && list->outlines[i].value != NULL; i++)
        outline_free(list->outlines[i].outline);
    buf_free(&list->text);
    buf_free(&list->cuts);
}
