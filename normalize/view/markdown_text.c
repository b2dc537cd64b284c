#include "normalize/view/markdown.h"

#include <ctype.h>

#include "json/json.h"

#define ONE_LINE SIZE_MAX

/* Whether the mark at `at` would open a list or a rule, or underline a heading. */
static bool opens_block(struct span line, size_t at)
{
    char c = line.p[at], next = (char)(at + 1 < line.n ? line.p[at + 1] : ' ');
    if (c == '-' || c == '+' || c == '=' || c == ':')
        return at == 0 && !isalnum((unsigned char)next);
    if ((c != '.' && c != ')') || at == 0 || at > 9 || !is_blank(next))
        return false;
    while (at > 0 && is_digit(line.p[at - 1]))
        at--;
    return at == 0;
}

static bool needs_backslash(struct span line, size_t at)
{
    if (line.p[at] == '_') /* within a word it is never emphasis, and snake_case is everywhere */
        return at == 0 || at + 1 == line.n || !isalnum((unsigned char)line.p[at - 1]) ||
               !isalnum((unsigned char)line.p[at + 1]);
    return strchr("\\`*[]|~#$", line.p[at]) != NULL || opens_block(line, at);
}

static void add_ascii(struct buf *out, struct span line, size_t at)
{
    char c = line.p[at];
    if (c == '<' || c == '>' || c == '&') {
        buf_add_string(out, c == '<' ? "&lt;" : c == '>' ? "&gt;" : "&amp;");
    } else if ((c == ' ' || c == '\t') && at == 0) { /* or the line could become code */
        buf_add_string(out, c == ' ' ? "&nbsp;" : "&emsp;");
    } else if ((c < ' ' && c != '\t') || c == 0x7f) { /* its picture, from U+2400 on */
        buf_add_string(out, "\xe2\x90");
        buf_add_char(out, (char)(c == 0x7f ? 0xa1 : 0x80 + c));
    } else {
        if (!isalnum((unsigned char)c) && needs_backslash(line, at))
            buf_add_char(out, '\\');
        buf_add_char(out, c);
    }
}

static void add_line(struct buf *out, struct span line)
{
    for (size_t at = 0, length; at<line.n; at += length> 0 ? length : 1) {
        length = utf8_length(line.p + at, line.p + line.n);
        bool control = length == 2 && line.p[at] == '\xc2' && (line.p[at + 1] & 0xe0) == 0x80;
        if (length == 1)
            add_ascii(out, line, at);
        else if (length == 0 || control) /* U+0080 to U+009F steer a terminal as ESC does */
            buf_add_string(out, "\xef\xbf\xbd");
        else
            buf_add_bytes(out, line.p + at, length);
    }
}

void markdown_add_indent(struct buf *out, size_t indent)
{
    memset(buf_room(out, indent), ' ', indent);
    out->n += indent;
}

static void add_text(struct buf *out, struct span text, size_t indent)
{
    while (text.n > 0) {
        size_t size = text.n;
        struct span line = span_cut(&text, '\n');
        bool ended = line.n < size;
        line.n -= ended && span_ends(line, "\r");
        add_line(out, line);
        if (ended && indent == ONE_LINE) {
            buf_add_string(out, "<br>");
        } else if (text.n > 0) {
            buf_add_string(out, line.n > 0 ? "  \n" : "\n");
            markdown_add_indent(out, indent);
        }
    }
}

void markdown_add_text(struct buf *out, struct span text)
{
    add_text(out, text, ONE_LINE);
}

void markdown_add_lines(struct buf *out, struct span value, size_t indent)
{
    struct buf scratch = {0};
    struct span text = js_text(value, &scratch);
    add_text(out, text.n > 0 ? text : value, indent); /* an empty string shows its quotes */
    buf_free(&scratch);
}

void markdown_add_inline(struct buf *out, struct span value)
{
    markdown_add_lines(out, value, ONE_LINE);
}
