#include "proxy/commands/wrap/jsonc.h"

#include <assert.h>

struct edit {
    size_t start, end, order;
    struct buf text;
};

/* Reading */

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

/* The length of the comment that `text` starts with, or 0. One that is never closed is none. */
static size_t comment_length(struct span text)
{
    size_t n = 0;
    if (span_starts(text, "//")) {
        while (n < text.n && !is_line_end(text.p[n]))
            n++;
    } else if (span_starts(text, "/*")) {
        const char *end = memmem(text.p + 2, text.n - 2, "*/", 2);
        n = end != NULL ? (size_t)(end - text.p) + 2 : 0;
    }
    return n;
}

static size_t string_length(struct span text)
{
    size_t n = 1;
    while (n < text.n && text.p[n] != '"')
        n += text.p[n] == '\\' ? 2 : 1;
    return n < text.n ? n + 1 : text.n;
}

static void make_plain(char *plain, struct span text)
{
    size_t at = text.n - span_skip_bom(text).n;
    memset(plain, ' ', at);
    char *comma = NULL; /* the last token, if that is a comma after a value */
    for (char last = '['; at < text.n;) {
        struct span rest = span_after(text, at);
        size_t comment = comment_length(rest);
        if (comment > 0 || is_blank(plain[at])) {
            memset(plain + at, ' ', comment);
            at += comment > 0 ? comment : 1;
            continue;
        }
        if (span_starts(rest, "/*"))
            return; /* never closed: the parser stops here */
        if (comma != NULL && (plain[at] == ']' || plain[at] == '}'))
            *comma = ' ';
        comma = plain[at] == ',' && strchr("[{,:", last) == NULL ? plain + at : NULL;
        last = plain[at];
        at += last == '"' ? string_length(rest) : 1;
    }
}

static const char *cause_of(const struct jsonc *doc, struct js_scan scan)
{
    struct span before = span_trim((struct span){doc->plain, scan.stop});
    struct span rest = span_after(doc->text, scan.stop);
    if (scan.error == JS_TOO_DEEP)
        return "it is nested too deeply";
    if (span_starts(doc->text, "\xff\xfe") || span_starts(doc->text, "\xfe\xff"))
        return "it is UTF-16: save it as UTF-8";
    if (rest.n == 0)
        return before.n == 0 ? "it is empty" : "it ends before a quote or bracket is closed";
    if (span_starts(rest, "/*"))
        return "a comment is not closed";
    if (is_line_end(rest.p[0]))
        return "a string is not closed";
    if (rest.p[0] == '\\' || span_ends(before, "\\"))
        return "a backslash in a string has to be written twice";
    if (rest.p[0] == '\'')
        return "a string needs double quotes";
    if (rest.p[0] == '"' && before.n > 0 && strchr("[{,:", before.p[before.n - 1]) == NULL)
        return "a comma or colon is missing before this string";
    return NULL;
}

static void explain(const struct jsonc *doc, struct js_scan scan, struct buf *why)
{
    size_t line = 1, column = 1;
    for (size_t i = 0; i < scan.stop; i++, column++) {
        if (is_line_end(doc->text.p[i]) && !span_starts(span_after(doc->text, i), "\r\n")) {
            line++;
            column = 0;
        }
    }
    const char *cause = cause_of(doc, scan);
    if (cause != NULL)
        buf_printf(why, "%zu: %s", line, cause);
    else /* The text there may be a secret. */
        buf_printf(why, "%zu: JSON does not allow what is in column %zu", line, column);
}

bool jsonc_read(struct jsonc *doc, struct span text, struct buf *why)
{
    *doc = (struct jsonc){.text = text, .plain = span_dup(text)};
    make_plain(doc->plain, text);
    struct js_scan scan = js_parse((struct span){doc->plain, text.n}, JS_LENIENT, NULL);
    doc->root = scan.value;
    if (scan.error != JS_OK)
        explain(doc, scan, why);
    return scan.error == JS_OK;
}

void jsonc_free(struct jsonc *doc)
{
    for (size_t i = 0; i < doc->edit_count; i++)
        buf_free(&doc->edits[i].text);
    free(doc->edits);
    free(doc->plain);
}

struct member jsonc_member(struct span object, const char *name)
{
    for (struct js_walk w = js_members(object); js_next(&w);)
        if (js_is(w.name, name))
            return (struct member){w.name, w.value};
    return (struct member){0};
}

/* Editing. Places are offsets, which hold for both the text and its plain copy. */

static size_t start_of(const struct jsonc *doc, struct span span)
{
    return (size_t)(span.p - doc->plain);
}

static size_t end_of(const struct jsonc *doc, struct span span)
{
    return start_of(doc, span) + span.n;
}

/* Returns what to write the new text to, which lasts until the next edit. */
static struct buf *edit(struct jsonc *doc, size_t start, size_t end)
{
    size_t count = doc->edit_count++;
    if ((count & (count - 1)) == 0)
        doc->edits = xrealloc(doc->edits, (2 * count + 1) * sizeof *doc->edits);
    doc->edits[count] = (struct edit){start, end, count};
    return &doc->edits[count].text;
}

static int compare_edits(const void *left, const void *right)
{
    const struct edit *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

void jsonc_write(const struct jsonc *doc, struct buf *out)
{
    if (doc->edit_count > 0)
        qsort(doc->edits, doc->edit_count, sizeof *doc->edits, compare_edits);
    size_t at = 0;
    for (size_t i = 0; i < doc->edit_count; i++) {
        assert(doc->edits[i].start >= at);
        buf_add_bytes(out, doc->text.p + at, doc->edits[i].start - at);
        buf_add(out, buf_span(&doc->edits[i].text));
        at = doc->edits[i].end;
    }
    buf_add(out, span_after(doc->text, at));
}

void jsonc_replace(struct jsonc *doc, struct span old, struct span new)
{
    buf_add(edit(doc, start_of(doc, old), end_of(doc, old)), new);
}

/* The white space that starts at an offset, up to a token or a comment. */
static struct span space_after(const struct jsonc *doc, size_t at)
{
    size_t end = at;
    while (is_blank(doc->text.p[end]))
        end++;
    return (struct span){doc->text.p + at, end - at};
}

/* The line break and indentation before an offset, or else one space. */
static struct span indent_before(const struct jsonc *doc, size_t at)
{
    const char *end = doc->text.p + at, *p = end;
    while (p[-1] == ' ' || p[-1] == '\t')
        p--;
    if (!is_line_end(p[-1]))
        return SPAN(" ");
    return span_between(p - (p[-1] == '\n' && p[-2] == '\r' ? 2 : 1), end);
}

void jsonc_add_member(struct jsonc *doc, struct member after, const char *name, struct span value)
{
    struct span indent = indent_before(doc, start_of(doc, after.name));
    size_t at = end_of(doc, after.value);
    buf_printf(edit(doc, at, at), ",%.*s\"%s\": %.*s", SPAN_ARG(indent), name, SPAN_ARG(value));
}

/* Removes the comma that is the next token, if it is one, with the white space after it. */
static void remove_comma(struct jsonc *doc, size_t at)
{
    for (size_t skip = 1; skip > 0; at += skip)
        skip = is_blank(doc->text.p[at]) ? 1 : comment_length(span_after(doc->text, at));
    if (doc->text.p[at] == ',')
        edit(doc, at, at + 1 + space_after(doc, at + 1).n);
}

void jsonc_remove_item(struct jsonc *doc, struct span item)
{
    jsonc_replace(doc, item, SPAN_NONE);
    remove_comma(doc, end_of(doc, item));
}

static struct span whole(struct span name, struct span value)
{
    return span_between(name.p != NULL ? name.p : value.p, value.p + value.n);
}

void jsonc_remove_member(struct jsonc *doc, struct member member, struct member kept)
{
    if (member.name.p < kept.name.p) {
        jsonc_remove_item(doc, whole(member.name, member.value));
        return;
    }
    jsonc_replace(doc, whole(member.name, member.value), SPAN_NONE);
    size_t comma = start_of(doc, member.name);
    while (doc->plain[comma] != ',')
        comma--;
    remove_comma(doc, comma);
}

void jsonc_prepend(struct jsonc *doc, struct span container, struct span items)
{
    size_t at = start_of(doc, container) + 1;
    if (js_is_empty(container)) { /* The space tells jsonc_remove_first() that it was there. */
        buf_printf(edit(doc, at, at), " %.*s", SPAN_ARG(items));
        return;
    }
    struct span space = space_after(doc, at);
    struct buf *text = edit(doc, at + space.n, at + space.n);
    buf_printf(text, "%.*s,", SPAN_ARG(items));
    buf_add(text, space.n > 0 ? space : SPAN(" "));
}

bool jsonc_remove_first(struct jsonc *doc, struct member member, size_t count, struct member kept)
{
    struct span container = member.value;
    struct js_walk first =
        js_type(container) == JS_ARRAY ? js_elements(container) : js_members(container);
    size_t total = 0, at = start_of(doc, container);
    for (struct js_walk w = first; js_next(&w);)
        total++;
    assert(count > 0 && count <= total);

    if (total == count) {
        bool has_comments = !span_equal(container, (struct span){doc->text.p + at, container.n});
        if (span_is(space_after(doc, at + 1), " ")) {
            edit(doc, at + 1, at + 2);
        } else if (!has_comments) {
            jsonc_remove_member(doc, member, kept);
            return false;
        }
    }
    for (struct js_walk w = first; count-- > 0 && js_next(&w);)
        jsonc_remove_item(doc, whole(w.name, w.value));
    return true;
}
